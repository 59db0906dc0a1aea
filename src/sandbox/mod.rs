//! Real control planes on loopback, for `demo` and the tests.
