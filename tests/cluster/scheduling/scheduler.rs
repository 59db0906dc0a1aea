use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::App;
use crate::support::{SYSTEM, shared};

/// A scheduler that the test answers for.
struct Scheduler(mpsc::Receiver<(Value, TcpStream)>);

impl Scheduler {
    fn start() -> (Self, String) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}/divide", listener.local_addr().unwrap());
        let (sender, questions) = mpsc::channel();
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .try_for_each(|stream| sender.send((read_body(&stream), stream)))
        });
        (Self(questions), url)
    }

    /// The next question about this many replicas.
    fn question(&self, replicas: i64) -> (Value, TcpStream) {
        let mut questions =
            std::iter::from_fn(|| self.0.recv_timeout(Duration::from_secs(90)).ok());
        questions
            .find(|(question, _)| question["replicas"] == replicas)
            .expect("a question")
    }

    fn answer(&self, replicas: i64, body: impl ToString) -> Value {
        let ((question, mut stream), body) = (self.question(replicas), body.to_string());
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        question
    }
}

fn read_body(stream: &TcpStream) -> Value {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default()
}

#[test]
fn only_a_sound_answer_from_a_custom_scheduler_moves_replicas() {
    let fed = shared();
    let ns = fed.namespace("scheduler");
    let (scheduler, url) = Scheduler::start();
    let spec = json!({"url": url, "timeout": "60s"});
    let object = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "Scheduler", "metadata": {"name": ns}, "spec": spec});
    fed.host().create(SYSTEM, &object);
    let web = App::new(fed, &ns, "web").with_policy(5, json!({"distribution": {"scheduler": ns}}));

    let split =
        |a, c| json!({"clusters": [{"name": "a", "replicas": a}, {"name": "c", "replicas": c}]});
    let candidate = |name, region, environment| json!({"name": name, "labels": {"region": region, "environment": environment}});
    let expected = json!({
        "object": {"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment", "namespace": ns, "name": "web", "labels": {}},
        "replicas": 5,
        "requests": {"cpu": "1"},
        "candidates": [candidate("a", "us", "production"), candidate("b", "eu", "production"), candidate("c", "cn", "staging")],
        "current": [],
    });
    assert_eq!(scheduler.answer(5, split(1, 4)), expected);
    web.becomes("a=1 c=4");

    let stands = |why: &str| {
        web.federated().wait_until("web", why, |it| {
            it["status"]["scheduling"]["message"]
                .to_string()
                .contains(why)
        });
        web.flagged("SchedulerFailed");
        assert_eq!(web.spread(), "a=1 c=4");
    };
    for (replicas, nonsense, why) in [
        (6, "<html>".to_owned(), "its answer is not"),
        (7, split(1, 1).to_string(), "adds up to 2, not 7"),
        (
            8,
            json!({"clusters": [{"name": "z", "replicas": 8}]}).to_string(),
            "z, which is not a candidate",
        ),
    ] {
        web.scale(replicas);
        scheduler.answer(replicas, nonsense);
        stands(why);
    }
    web.scale(9);
    let question = scheduler.answer(9, split(5, 4));
    assert_eq!(question["current"], split(1, 4)["clusters"]);
    web.becomes("a=5 c=4");

    fed.host()
        .api("Scheduler", SYSTEM)
        .merge(&ns, json!({"spec": {"timeout": "200ms"}}));
    web.scale(10);
    let _unanswered = scheduler.question(10);
    assert!(
        web.flagged("SchedulerFailed")
            .contains("no answer within 0.2s")
    );
    assert_eq!(web.spread(), "a=5 c=4");
}
