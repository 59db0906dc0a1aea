//! YAML and JSON streams in and out, as kubectl reads them.
