//! Preferences, policies, failover and drain.
