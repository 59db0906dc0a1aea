//! YAML's values as the JSON that kubectl makes of them.

use std::{cell::Cell, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// In one object. The largest CRDs have a tenth of this, and etcd stores no more than 1.5 MiB for an object.
const MAX_VALUES: usize = 400_000;

/// Any value. Unlike [`Value`], it takes numbers and booleans as keys.
pub struct Json(pub Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count = Cell::new(0);
        JsonVisitor { count: &count }
            .deserialize(deserializer)
            .map(Self)
    }
}

#[derive(Clone, Copy)]
struct JsonVisitor<'a> {
    /// The keys and values of the object so far.
    count: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for JsonVisitor<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.count.update(|count| count + 1);
        if self.count.get() > MAX_VALUES {
            return Err(D::Error::custom(format_args!(
                "the object has more than {MAX_VALUES} keys and values, which is too large for a cluster; split it"
            )));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for JsonVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// To kubectl, `3.0` and `1e3` are integers.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = value.fract() == 0.0 && value.abs() < 2f64.powi(53);
        Ok(if whole {
            (value as i64).into()
        } else {
            value.into()
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_string<E>(self, value: String) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(Key(key)) = entries.next_key()? {
            self.count.update(|count| count + 1);
            fields.insert(key, entries.next_value_seed(self)?);
        }
        Ok(fields.into())
    }
}

struct Key(String);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Json::deserialize(deserializer)?.0 {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom(
                "a key must be text; quote it, or render the template first if this is one",
            )),
        }
    }
}

/// A value kept as compact JSON, which takes a tenth of the memory of its tree.
pub struct Packed(pub String);

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Json::deserialize(deserializer)?.0.to_string()))
    }
}

/// A whole document. As for kubectl, one that has `items` is a List.
pub struct Root<Item> {
    pub fields: Map<String, Value>,
    pub items: Option<Vec<Item>>,
}

impl<'de, Item: Deserialize<'de>> Deserialize<'de> for Root<Item> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RootVisitor(PhantomData))
    }
}

struct RootVisitor<Item>(PhantomData<Item>);

impl<'de, Item: Deserialize<'de>> Visitor<'de> for RootVisitor<Item> {
    type Value = Root<Item>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    /// Has no `kind`, and is refused for that. An error here would quote the text, which may be a key file's.
    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(Root {
            fields: Map::new(),
            items: None,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut root = Root {
            fields: Map::new(),
            items: None,
        };
        let count = &Cell::new(0);
        while let Some(Key(key)) = entries.next_key()? {
            if key == "items" {
                root.items = Some(entries.next_value::<Option<_>>()?.unwrap_or_default());
            } else if key == "kind" && root.fields.contains_key("kind") {
                return Err(A::Error::custom(
                    "a second `kind` in one document; put `---` between objects",
                ));
            } else {
                count.update(|count| count + 1);
                root.fields
                    .insert(key, entries.next_value_seed(JsonVisitor { count })?);
            }
        }
        Ok(root)
    }
}
