//! Random operations under random faults, and the guards between tenants.
