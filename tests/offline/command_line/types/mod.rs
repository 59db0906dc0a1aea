//! `enable`, `disable`, `federate` and `orphaning-deletion`.
