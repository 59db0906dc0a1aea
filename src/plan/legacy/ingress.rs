//! An Ingress of `extensions/v1beta1` in the shape of `networking.k8s.io/v1`.

use serde_json::{Map, Value, json};

pub fn modernise(ingress: &mut Value) {
    let Some(Value::Object(spec)) = ingress.get_mut("spec") else {
        return;
    };
    if let Some(mut backend) = spec.remove("backend") {
        modernise_backend(&mut backend);
        spec.insert("defaultBackend".to_owned(), backend);
    }
    let rules = spec
        .get_mut("rules")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let paths = rules
        .filter_map(|rule| rule.pointer_mut("/http/paths")?.as_array_mut())
        .flatten();
    for path in paths.filter_map(Value::as_object_mut) {
        path.entry("pathType")
            .or_insert_with(|| "ImplementationSpecific".into());
        if let Some(backend) = path.get_mut("backend") {
            modernise_backend(backend);
        }
    }
}

/// Where what was at `path` is found once the Ingress is modernised.
pub fn moved(path: &[String]) -> Vec<String> {
    match path {
        [spec, backend, ..] if spec == "spec" && backend == "backend" => {
            vec![spec.clone(), "defaultBackend".to_owned()]
        }
        _ => path.to_vec(),
    }
}

fn modernise_backend(backend: &mut Value) {
    let Value::Object(backend) = backend else {
        return;
    };
    let mut service = Map::new();
    if let Some(name) = backend.remove("serviceName") {
        service.insert("name".to_owned(), name);
    }
    if let Some(port) = backend.remove("servicePort") {
        let field = if port.is_string() { "name" } else { "number" };
        service.insert("port".to_owned(), json!({field: port}));
    }
    if !service.is_empty() {
        backend.insert("service".to_owned(), service.into());
    }
}
