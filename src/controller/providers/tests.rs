//! Calls to servers on loopback, through a host that has only Providers and Secrets.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::join_all, stream};
use http::{HeaderMap, Uri};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_rustls::TlsAcceptor;

use super::{
    Providers, Stored,
    calls::{CALLS_AT_ONCE, CALLS_OF_A_NAMESPACE},
    endpoint::LONGEST_REPLY,
};
use crate::{
    api::provider::Event,
    cluster::{Cluster, Task, Transport},
    plan::providers::{Call, Notification, Outcome, Request},
};

/// What a server has been sent.
#[derive(Clone)]
struct Heard {
    uri: Uri,
    headers: HeaderMap,
    body: String,
}

struct Server {
    url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
    _serving: Task,
}

impl Server {
    async fn start<Answer>(answer: impl Fn() -> Answer + Clone + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let routes = Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: String| {
            log.lock().unwrap().push(Heard { uri, headers, body });
            answer()
        });
        Self {
            url,
            heard,
            _serving: Task::spawn(async { axum::serve(listener, routes).await.unwrap() }),
        }
    }

    async fn answering(code: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        Self::start(move || std::future::ready(response(code, body.clone()))).await
    }

    fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }
}

fn response(code: u16, body: impl Into<Body>) -> Response {
    Response::builder().status(code).body(body.into()).unwrap()
}

/// A host with these objects, each under the end of its path.
fn host_with(objects: Vec<(&'static str, Value)>) -> Cluster {
    let transport: Transport = Arc::new(move |request| {
        let path = request.uri().path();
        let mut all = objects.iter();
        let found = all.find(|(end, _)| path.ends_with(&format!("/namespaces/system/{end}")));
        let body = found.map(|(_, object)| object.to_string());
        let body = Full::new(Bytes::from(body.unwrap_or_default()));
        let reply = Response::builder()
            .status(if found.is_some() { 200 } else { 404 })
            .body(body.map_err(|never| match never {}).boxed_unsync());
        std::future::ready(Ok(reply.unwrap())).boxed()
    });
    Cluster::over("host", transport, Duration::from_secs(60))
}

fn provider(kind: &str, url: &str, more: Value) -> Value {
    let mut spec = json!({"type": kind, "url": url, "namespaces": ["shop"], "timeout": "60s"});
    json_patch::merge(&mut spec, &more);
    json!({"spec": spec})
}

fn secret(keys: &[(&str, &str)]) -> Value {
    let encoded = keys
        .iter()
        .map(|(key, value)| (*key, BASE64_STANDARD.encode(value)));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}, "data": BTreeMap::from_iter(encoded)})
}

fn call_of(provider: &str, namespace: &str, request: Request) -> Call {
    Call {
        provider: provider.to_owned(),
        namespace: namespace.to_owned(),
        request,
    }
}

/// Calls the Provider `p` from `shop`. It has the Secret `s` if there are keys for that.
async fn call(mut provider: Value, keys: &[(&str, &str)], request: Request) -> Outcome {
    if !keys.is_empty() {
        provider["spec"]["secretRef"] = json!({"name": "s"});
    }
    let host = host_with(vec![("providers/p", provider), ("secrets/s", secret(keys))]);
    let providers = Stored::new(&host, "system");
    providers.call(call_of("p", "shop", request)).await
}

fn query() -> Request {
    Request::Query(r#"a{b="c&d=e"} + 1"#.to_owned())
}

fn post() -> Request {
    Request::Post(json!({"member": "eu"}))
}

fn notify(message: &str) -> Request {
    Request::Notify(Notification {
        id: "1f".to_owned(),
        event: Event::Halted,
        namespace: "shop".to_owned(),
        policy: "web".to_owned(),
        revision: 7,
        stage: "canary".to_owned(),
        message: message.to_owned(),
        time: jiff::Timestamp::UNIX_EPOCH,
    })
}

fn no_answer(cause: &str) -> Outcome {
    Outcome::NoAnswer(format!("Provider \"p\": {cause}"))
}

fn success(kind: &str, result: Value) -> Value {
    json!({"status": "success", "data": {"resultType": kind, "result": result}})
}

/// The series that a reply of Prometheus comes to, or why there are none.
async fn series(code: u16, reply: impl ToString) -> String {
    let server = Server::answering(code, reply).await;
    match call(provider("Prometheus", &server.url, json!({})), &[], query()).await {
        Outcome::Series(all) => {
            let shown = all
                .iter()
                .map(|series| format!("{}{}", series.name(), series.value));
            Vec::from_iter(shown).join(" ")
        }
        Outcome::NoAnswer(cause) => cause.replace("Provider \"p\": ", "no answer: "),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn every_series_of_an_answer_is_read() {
    let element = |pod: &str, value: &str| json!({"metric": {"__name__": "errors", "pod": pod}, "value": [1.5, value]});
    let several = json!([
        element("a", "0.25"),
        element("b", "NaN"),
        element("c", "+Inf"),
        element("d", "-1e-3")
    ]);
    assert_eq!(
        series(200, success("vector", several)).await,
        r#"{pod="a"}0.25 {pod="b"}NaN {pod="c"}inf {pod="d"}-0.001"#
    );
    assert_eq!(series(200, success("vector", json!([]))).await, "");
    let mut scalar = success("scalar", json!([1.5, "3"]));
    scalar["warnings"] = json!(["PromQL info: metric might not be a counter"]);
    assert_eq!(series(200, scalar).await, "3");
}

#[tokio::test]
async fn what_is_not_a_whole_answer_is_none() {
    let mut partial = success("vector", json!([{"metric": {}, "value": [1, "0"]}]));
    partial["warnings"] = json!(["a store is down"]);
    let error = json!({"status": "error", "error": "parse error"});
    let histogram = success("vector", json!([{"metric": {}, "histogram": [1, {}]}]));
    let not_understood = "its answer is not that of Prometheus' query API";
    for (code, reply, cause) in [
        (200, partial, "its answer may be partial: a store is down"),
        (400, error.clone(), "it refused the query: parse error"),
        (
            503,
            error.clone(),
            "it answered HTTP 503 Service Unavailable",
        ),
        (200, error, not_understood),
        (200, json!("<html>Log in</html>"), not_understood),
        (200, success("scalar", json!([1, "many"])), not_understood),
        (200, success("vector", Value::Null), not_understood),
        (
            200,
            histogram,
            "the query gives a histogram, and must give numbers",
        ),
        (
            200,
            success("matrix", json!([])),
            "the query gives a matrix, and must give a number or an instant vector",
        ),
    ] {
        assert_eq!(series(code, reply).await, format!("no answer: {cause}"));
    }
}

#[tokio::test]
async fn a_query_goes_in_the_body_and_the_credentials_in_a_header() {
    let server = Server::answering(200, success("vector", json!([]))).await;
    let below = provider(
        "Prometheus",
        &format!("{}/metrics/?dedup=1", server.url),
        json!({}),
    );
    call(below.clone(), &[("token", "t0ken\n")], query()).await;
    call(below, &[("username", "ada"), ("password", "pw")], query()).await;
    let heard = server.heard();
    assert_eq!(heard[0].uri, "/metrics/api/v1/query?dedup=1");
    assert_eq!(heard[0].body, "query=a%7Bb%3D%22c%26d%3De%22%7D%20%2B%201");
    assert_eq!(heard[0].headers["authorization"], "Bearer t0ken");
    assert_eq!(heard[1].headers["authorization"], "Basic YWRhOnB3");
}

#[tokio::test]
async fn only_a_webhook_that_has_been_reached_says_no() {
    let rejected =
        |status: &str| Outcome::Rejected(format!("Provider \"p\": it answered HTTP {status}"));
    for (code, outcome) in [
        (200, Outcome::Accepted),
        (204, Outcome::Accepted),
        (500, rejected("500 Internal Server Error")),
        (409, rejected("409 Conflict")),
        (401, no_answer("it answered HTTP 401 Unauthorized")),
        (502, no_answer("it answered HTTP 502 Bad Gateway")),
    ] {
        let server = Server::answering(code, "").await;
        let webhook = provider("Webhook", &server.url, json!({}));
        assert_eq!(call(webhook, &[], post()).await, outcome);
        assert_eq!(server.heard()[0].body, r#"{"member":"eu"}"#);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::answering(200, "").await;
    let target = elsewhere.url.clone();
    let server = Server::start(move || {
        let reply = Response::builder().status(307).header("location", &target);
        std::future::ready(reply.body(Body::empty()).unwrap())
    })
    .await;
    let cause = "it answered HTTP 307 Temporary Redirect, and no redirect is followed";
    for (kind, request) in [("Webhook", post()), ("Prometheus", query())] {
        let outcome = call(provider(kind, &server.url, json!({})), &[], request).await;
        assert_eq!(outcome, no_answer(cause));
    }
    assert!(elsewhere.heard().is_empty());
}

#[tokio::test]
async fn a_slow_or_endless_answer_is_given_up() {
    let hurried = |kind, server: &Server| provider(kind, &server.url, json!({"timeout": "200ms"}));
    let too_slow = no_answer("no answer within 0.2s");
    let silent = Server::start(std::future::pending).await;
    assert_eq!(
        call(hurried("Webhook", &silent), &[], post()).await,
        too_slow
    );

    let chunk = || Ok::<_, std::io::Error>(Bytes::from(vec![b' '; LONGEST_REPLY / 16]));
    let stalling = Server::start(move || async move {
        let body = stream::iter([chunk()]).chain(stream::pending());
        response(200, Body::from_stream(body))
    })
    .await;
    assert_eq!(
        call(hurried("Prometheus", &stalling), &[], query()).await,
        too_slow
    );

    let endless = Server::start(move || async move {
        response(200, Body::from_stream(stream::repeat_with(chunk)))
    })
    .await;
    let patient = |kind| provider(kind, &endless.url, json!({}));
    let too_long = no_answer("its answer is longer than 1 MiB");
    assert_eq!(call(patient("Prometheus"), &[], query()).await, too_long);
    assert_eq!(
        call(patient("Webhook"), &[], post()).await,
        Outcome::Accepted
    );
}

#[tokio::test]
async fn no_error_shows_the_address_or_the_secret() {
    // It holds a port on which nothing listens.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let dead = socket.local_addr().unwrap();
    let plain = Server::answering(200, "").await;
    for (url, token, cause) in [
        (
            format!("http://{dead}/hush"),
            "hush",
            "it cannot be reached: ",
        ),
        (
            plain.url.replace("http", "https"),
            "hush",
            "it cannot be reached: ",
        ),
        (
            format!("http://ada:hush@{dead}/"),
            "hush",
            "its URL has a user",
        ),
        (format!("ftp://{dead}/hush"), "hush", "must start with http"),
        (
            format!("http://{dead}/hush hush"),
            "hush",
            "its URL is not valid",
        ),
        (
            plain.url.clone(),
            "hush\nhush",
            "the token holds a line break",
        ),
    ] {
        let slack = provider("Slack", "", json!({"url": null}));
        let outcome = call(
            slack,
            &[("url", url.as_str()), ("token", token)],
            notify(""),
        )
        .await;
        let Outcome::NoAnswer(text) = outcome else {
            panic!("{url}: {outcome:?}");
        };
        assert!(text.contains(cause), "{text}");
        assert!(!text.contains("hush") && !text.contains("127.0"), "{text}");
    }
}

#[tokio::test]
async fn nothing_is_sent_for_a_policy_that_may_not_use_the_provider() {
    let server = Server::answering(200, "").await;
    let webhook = |more| provider("Webhook", &server.url, more);
    let host = host_with(vec![
        ("providers/p", webhook(json!({}))),
        (
            "providers/locked",
            webhook(json!({"secretRef": {"name": "absent"}})),
        ),
    ]);
    let providers = Stored::new(&host, "system");
    for (name, namespace, request, cause) in [
        ("p", "blog", post(), "does not list \"blog\""),
        ("p", "system", post(), "does not list \"system\""),
        (
            "p",
            "shop",
            query(),
            "its type is Webhook, and must be Prometheus",
        ),
        (
            "absent",
            "shop",
            post(),
            "there is none in namespace \"system\"",
        ),
        (server.url.as_str(), "shop", post(), "there is none"),
        (
            "locked",
            "shop",
            post(),
            "its Secret \"absent\" does not exist",
        ),
    ] {
        let outcome = providers.call(call_of(name, namespace, request)).await;
        let is_refused = matches!(&outcome, Outcome::NoAnswer(text) if text.contains(cause));
        assert!(is_refused, "{outcome:?}");
    }
    let deposed = Stored::new(&host.clone().writing_only_while(|| false), "system");
    let outcome = deposed.call(call_of("p", "shop", post())).await;
    assert!(matches!(outcome, Outcome::NoAnswer(_)));
    assert!(server.heard().is_empty());

    let of_the_cluster = providers.call(call_of("p", "", post())).await;
    assert_eq!(of_the_cluster, Outcome::Accepted);
}

#[tokio::test]
async fn a_provider_that_hangs_gets_few_calls_at_once_and_delays_no_other_provider_or_tenant() {
    let gate = Arc::new(Semaphore::new(0));
    let waited_for = gate.clone();
    let hanging = Server::start(move || {
        let gate = waited_for.clone();
        async move {
            gate.acquire().await.unwrap().forget();
            response(200, "")
        }
    })
    .await;
    let prompt = Server::answering(200, "").await;
    let host = host_with(vec![
        (
            "providers/hanging",
            provider(
                "Webhook",
                &hanging.url,
                json!({"namespaces": ["shop", "blog"]}),
            ),
        ),
        (
            "providers/prompt",
            provider("Webhook", &prompt.url, json!({})),
        ),
    ]);
    let providers = Stored::new(&host, "system");
    let count = CALLS_AT_ONCE * 3;
    let namespaces = ["shop", "blog", ""].into_iter();
    let callers = namespaces.flat_map(|namespace| [namespace; CALLS_AT_ONCE]);
    let many = join_all(callers.map(|namespace| {
        providers.call(call_of(
            "hanging",
            namespace,
            Request::Post(json!(namespace)),
        ))
    }));
    let meanwhile = async {
        while hanging.heard().len() < CALLS_AT_ONCE {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let outcome = providers.call(call_of("prompt", "shop", post())).await;
        assert_eq!(outcome, Outcome::Accepted);
        assert_eq!(hanging.heard().len(), CALLS_AT_ONCE);
        let heard = hanging.heard();
        let of_shop = heard.iter().filter(|heard| heard.body == r#""shop""#);
        assert!(of_shop.count() <= CALLS_OF_A_NAMESPACE);
        let unlisted = providers.call(call_of("hanging", "other", post())).await;
        assert!(matches!(unlisted, Outcome::NoAnswer(_)));
        gate.add_permits(count);
    };
    let (outcomes, ()) = tokio::join!(many, meanwhile);
    assert_eq!(outcomes, vec![Outcome::Accepted; count]);
}

#[tokio::test]
async fn a_users_text_stays_text_in_a_notification() {
    let server = Server::answering(200, "ok").await;
    let message = r#"<!channel> *a* & "b""#;
    for kind in ["Slack", "Webhook"] {
        let outcome = call(provider(kind, &server.url, json!({})), &[], notify(message)).await;
        assert_eq!(outcome, Outcome::Accepted);
    }
    let body = |index: usize| serde_json::from_str::<Value>(&server.heard()[index].body).unwrap();
    let headline = "RolloutPolicy shop/web, revision 7: Halted";
    let escaped = format!(r#"{headline}: &lt;!channel&gt; *a* &amp; "b""#);
    assert_eq!(
        body(0),
        json!({"text": escaped, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
    );
    assert_eq!(
        body(1),
        json!({
            "kind": "Notification", "id": "1f", "event": "Halted", "namespace": "shop", "policy": "web", "revision": 7,
            "stage": "canary", "message": message, "time": "1970-01-01T00:00:00Z", "text": format!("{headline}: {message}"),
        })
    );
}

/// Serves HTTPS in front of a server, with a certificate for this name. Returns the URL and the `caBundle`.
async fn behind_tls(server: &Server, name: &str) -> (String, String, Task) {
    let key = rcgen::KeyPair::generate().unwrap();
    let params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
    let certificate = params.self_signed(&key).unwrap();
    #[expect(deprecated, reason = "it takes the one provider that is compiled in")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = tls.with_single_cert(vec![certificate.der().clone()], key.into());
    let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let behind = server.url.replace("http://", "");
    let relay = Task::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                let mut plain = TcpStream::connect(behind.as_str()).await.unwrap();
                let _ = copy_bidirectional(&mut stream, &mut plain).await;
            }
        }
    });
    (url, BASE64_STANDARD.encode(certificate.pem()), relay)
}

#[tokio::test]
async fn over_https_only_a_server_that_the_bundle_verifies_gets_the_token() {
    let server = Server::answering(200, "").await;
    let (url, bundle, _relay) = behind_tls(&server, "127.0.0.1").await;
    let (misnamed, its_bundle, _its_relay) = behind_tls(&server, "hush.example").await;
    let post_to = |url: &str, bundle: Option<&String>| {
        let webhook = provider("Webhook", url, json!({"caBundle": bundle}));
        call(webhook, &[("token", "t0ken")], post())
    };
    for (url, bundle) in [
        (&url, None),
        (&url, Some(&its_bundle)),
        (&misnamed, Some(&its_bundle)),
    ] {
        let outcome = post_to(url, bundle).await;
        let Outcome::NoAnswer(text) = outcome else {
            panic!("{outcome:?}");
        };
        assert!(text.contains("certificate"), "{text}");
        assert!(!text.contains("hush") && !text.contains("127.0"), "{text}");
    }
    assert!(server.heard().is_empty());
    assert_eq!(post_to(&url, Some(&bundle)).await, Outcome::Accepted);
    assert_eq!(server.heard()[0].headers["authorization"], "Bearer t0ken");
}
