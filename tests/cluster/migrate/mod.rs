//! From the 2018 forms, and back to KubeFed.
