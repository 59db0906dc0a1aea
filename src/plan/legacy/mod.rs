//! Conversion of the 2018 object forms.

/// Whether objects of this `apiVersion` are in a form that only `migrate` reads.
pub fn is_legacy(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    group.ends_with(".federation.k8s.io") || group.ends_with(".kubefed.k8s.io") || group == "clusterregistry.k8s.io"
}
