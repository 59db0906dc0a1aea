//! `migrate -f`.
