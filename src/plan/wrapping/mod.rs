//! Resolving type names, and wrapping plain objects as federated ones.
