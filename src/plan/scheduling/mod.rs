//! Dividing replicas: preferences, policies and their overrides.
