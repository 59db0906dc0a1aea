//! A legacy placement, in any of its spellings.

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use super::fields::Fields;
use crate::api::{decode, selector::Placement};

pub fn read_placement(fields: &mut Fields) -> Result<Placement> {
    let named = fields
        .take_either_case::<Vec<String>>("clusterNames")?
        .and_then(|names| Placement::named(names).clusters);
    let clusters = match (named, fields.take("clusters")?) {
        (Some(_), Some(_)) => bail!(
            "{} and clusters are both set; keep one",
            fields.path("clusterNames")
        ),
        (named, listed) => named.or(listed),
    };
    let mut placement = Placement {
        clusters,
        cluster_selector: None,
    };
    let path = fields.path("clusterSelector");
    if let Some(selector) = fields.take::<Map<String, Value>>("clusterSelector")? {
        // Without the field that was misspelt, the selector would choose every member.
        if let Some(field) = selector
            .keys()
            .find(|key| *key != "matchLabels" && *key != "matchExpressions")
        {
            bail!(
                "{path}.{field} is not a field of a selector; use matchLabels or matchExpressions"
            );
        }
        placement.cluster_selector =
            Some(decode(&selector).map_err(|error| anyhow!("{path}.{error}"))?);
    }
    placement.validate().map_err(|cause| anyhow!(cause))?;
    Ok(placement)
}
