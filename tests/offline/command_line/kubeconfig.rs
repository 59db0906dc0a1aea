//! Kubeconfigs that cannot be used. None of these gets as far as a connection.

use super::Home;

fn with(cluster: &str, user: &str) -> String {
    format!(
        "current-context: hub\ncontexts: [{{name: hub, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: '127.0.0.1:1', {cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
    )
}

#[test]
fn each_fault_is_named_in_one_line_that_quotes_no_secret() {
    for (kubeconfig, cause) in [
        (
            "users:\n- name: u\n  user: {token: hunter2\nbroken".to_owned(),
            "line",
        ),
        ("hunter2".to_owned(), "expected a kubeconfig"),
        ("users: hunter2".to_owned(), "users: expected a sequence"),
        (
            "{apiVersion: v1, kind: Secret}".to_owned(),
            "its kind is \"Secret\"",
        ),
        ("contexts: [{name: a}, {name: a}]".to_owned(), "two entries"),
        ("# nothing yet\n".to_owned(), "no kubeconfig with a context"),
        ("contexts: [{name: a}]".to_owned(), "no current context"),
        (
            with("", "").replace("name: c,", "name: d,"),
            "its cluster \"c\" is not defined",
        ),
        (
            with("", "").replace("127.0.0.1:1", "ftp://127.0.0.1"),
            "is not an address",
        ),
        (with("certificate-authority: gone.crt", ""), "gone.crt"),
        (
            with("certificate-authority-data: '!'", ""),
            "certificate-authority-data is not base64",
        ),
        (
            with("certificate-authority-data: aGk=", ""),
            "no PEM certificate",
        ),
        (
            with("proxy-url: 'ftp://u:hunter2@127.0.0.1'", ""),
            "http://, https:// or socks5://",
        ),
        (
            with("insecure-skip-tls-verify: perhaps", ""),
            "insecure-skip-tls-verify: expected a boolean",
        ),
        (with("", "token: \"hunter2\\nx\""), "line break"),
        (with("", "tokenFile: gone.token"), "gone.token"),
        (with("", "auth-provider: {name: azure}"), "zure"),
    ] {
        let home = Home::new();
        home.file(".kube/config", &kubeconfig);
        let failed = home.run("unjoin a");
        let stderr = &failed.fails_with(1, cause).stderr;
        assert!(
            stderr.lines().count() == 1 && !stderr.contains("hunter2"),
            "{stderr}"
        );
    }
    Home::new()
        .run("unjoin a --kubeconfig gone")
        .fails_with(1, "cannot read the kubeconfig \"gone\"");
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let clean = with("", "");
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let json = serde_saphyr::from_str::<serde_json::Value>(&clean)
        .unwrap()
        .to_string();
    let windows = format!("\u{feff}# hub\n---\n{clean}---\n").replace('\n', "\r\n");
    for saved in [
        clean.into_bytes(),
        utf16,
        json.into_bytes(),
        windows.into_bytes(),
    ] {
        let home = Home::new();
        home.file(".kube/config", saved);
        home.run("unjoin a --context other")
            .fails_with(1, "Use one of: hub\n");
    }
}
