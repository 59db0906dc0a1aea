//! What a mover requests, and its limits. Amounts are in thousandths.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{LimitRange, LimitRangeItem, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::plan::scheduling::{requests_of, thousandths};

const UNIT: i128 = 1000;
const MEBIBYTE: i128 = (1 << 20) * UNIT;
const CPU: &str = "cpu";
const MEMORY: &str = "memory";
const STORAGE: &str = "ephemeral-storage";

/// What a namespace allows.
#[derive(Clone, Copy, Default)]
pub struct Allowance<'a> {
    pub ranges: &'a [LimitRange],
    /// Its quota has no room for the limits that a mover would like.
    pub is_tight: bool,
}

/// What a mover wants of one resource.
struct Wish {
    request: i128,
    /// The lowest limit that it works with.
    enough: i128,
    limit: i128,
}

/// With a workload, it requests as much as one of its Pods, so that a new volume is made where that Pod has room.
pub fn resources(workload: Option<&PodSpec>, allowance: Allowance) -> ResourceRequirements {
    let mut needs = workload.map(requests_of).unwrap_or_default();
    for name in [CPU, MEMORY] {
        needs.entry(name.to_owned()).or_default();
    }
    let mut requests = BTreeMap::new();
    let mut limits = BTreeMap::new();
    for (name, need) in needs {
        let (request, limit) = allowance.fit(&name, Wish::of(&name, need));
        requests.insert(name.clone(), quantity(request));
        limits.insert(name, quantity(limit));
    }
    ResourceRequirements {
        requests: Some(requests),
        limits: Some(limits),
        claims: None,
    }
}

impl Wish {
    fn of(name: &str, need: i128) -> Self {
        let (request, enough, limit) = match name {
            CPU => (10, 250, 2 * UNIT),
            MEMORY => (64 * MEBIBYTE, 128 * MEBIBYTE, 512 * MEBIBYTE),
            // For the indexes of a hundred million files.
            STORAGE => (0, 1024 * MEBIBYTE, 32 * 1024 * MEBIBYTE),
            // Such as a GPU, whose limit must be its request.
            _ => (0, 0, 0),
        };
        Self {
            request: need.max(request),
            enough: need.max(enough),
            limit: need.max(limit),
        }
    }
}

impl Allowance<'_> {
    /// The request and the limit.
    fn fit(self, name: &str, wish: Wish) -> (i128, i128) {
        let least = self.bounds(name, |item| &item.min).max().unwrap_or(0);
        let most = self
            .bounds(name, |item| &item.max)
            .min()
            .unwrap_or(i128::MAX);
        let ratio = self
            .bounds(name, |item| &item.max_limit_request_ratio)
            .min();

        let wished = if self.is_tight {
            wish.enough
        } else {
            wish.limit
        };
        let mut limit = wished.max(least).min(most);
        let mut request = wish.request.max(least).min(limit);
        if let Some(ratio) = ratio.filter(|ratio| limit * UNIT >= request * ratio && *ratio > 0) {
            let step = if name == CPU { 1 } else { UNIT };
            limit = limit.min(wish.enough.max(request * ratio / UNIT / step * step));
            // A step more than exact, since the server divides in floating point.
            request = limit
                .min((limit * UNIT / ratio / step + 1) * step)
                .max(request);
        }
        (request, limit)
    }

    /// A mover has one container, so the bounds of a Pod are those of the container too.
    fn bounds(
        self,
        name: &str,
        field: fn(&LimitRangeItem) -> &Option<BTreeMap<String, Quantity>>,
    ) -> impl Iterator<Item = i128> {
        let specs = self.ranges.iter().flat_map(|range| &range.spec);
        specs
            .flat_map(|spec| &spec.limits)
            .filter(|item| matches!(item.type_.as_str(), "Container" | "Pod"))
            .filter_map(move |item| field(item).as_ref()?.get(name))
            .map(|bound| thousandths(&bound.0))
    }
}

fn quantity(amount: i128) -> Quantity {
    Quantity(if amount % MEBIBYTE == 0 {
        format!("{}Mi", amount / MEBIBYTE)
    } else if amount % UNIT == 0 {
        (amount / UNIT).to_string()
    } else {
        format!("{amount}m")
    })
}
