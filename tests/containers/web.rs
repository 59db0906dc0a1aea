//! Asking Pods for their page.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use serde_json::Value;

use crate::support::Cluster;

/// The addresses of the ready Pods labelled `app=web`, as a Service would have them.
pub fn endpoints(cluster: &Cluster, namespace: &str) -> Vec<SocketAddr> {
    let pods = cluster.api("Pod", namespace).labelled("app=web").list();
    let serves = |pod: &&Value| {
        pod["status"]["containerStatuses"][0]["ready"] == true
            && pod["metadata"]["deletionTimestamp"].is_null()
    };
    let address = |pod: &Value| {
        format!("{}:80", pod["status"]["podIP"].as_str().unwrap())
            .parse()
            .unwrap()
    };
    pods.iter().filter(serves).map(address).collect()
}

pub fn page(address: SocketAddr) -> io::Result<String> {
    let patience = Duration::from_secs(10);
    let mut stream = TcpStream::connect_timeout(&address, patience)?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply.lines().last().unwrap_or_default().to_owned())
}

/// The page of each ready Pod.
pub fn pages(cluster: &Cluster, namespace: &str) -> Vec<String> {
    endpoints(cluster, namespace)
        .into_iter()
        .map(|it| page(it).unwrap())
        .collect()
}
