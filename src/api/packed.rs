//! UIDs and digests as sixteen bytes in place of their text. Text of any other form is kept as it is.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An object's `metadata.uid`, which is nearly always a UUID.
pub type Uid = Packed<true>;

/// An MD5 sum in hexadecimal.
pub type Digest = Packed<false>;

/// The digits that a UUID has a dash before.
const AFTER_DASH: [usize; 4] = [8, 12, 16, 20];
const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// Each text has one form, so two are equal exactly if their texts are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed<const HAS_DASHES: bool>(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Bytes([u8; 16]),
    Text(Box<str>),
}

impl<const HAS_DASHES: bool> Packed<HAS_DASHES> {
    pub fn new(text: &str) -> Self {
        Self(Self::pack(text).map_or_else(|| Form::Text(text.into()), Form::Bytes))
    }

    pub fn is_empty(&self) -> bool {
        matches!(&self.0, Form::Text(text) if text.is_empty())
    }

    fn pack(text: &str) -> Option<[u8; 16]> {
        let mut symbols = text.bytes();
        let mut number = 0_u128;
        for place in 0..32 {
            if HAS_DASHES && AFTER_DASH.contains(&place) && symbols.next()? != b'-' {
                return None;
            }
            let digit = match symbols.next()? {
                symbol @ b'0'..=b'9' => symbol - b'0',
                symbol @ b'a'..=b'f' => symbol - b'a' + 10,
                _ => return None,
            };
            number = number << 4 | u128::from(digit);
        }
        symbols.next().is_none().then(|| number.to_be_bytes())
    }
}

impl<const HAS_DASHES: bool> Default for Packed<HAS_DASHES> {
    fn default() -> Self {
        Self(Form::Text(Box::default()))
    }
}

impl<const HAS_DASHES: bool> fmt::Display for Packed<HAS_DASHES> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = match &self.0 {
            Form::Bytes(bytes) => bytes,
            Form::Text(text) => return out.write_str(text),
        };
        let mut text = String::with_capacity(36);
        let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
        for (place, digit) in digits.enumerate() {
            if HAS_DASHES && AFTER_DASH.contains(&place) {
                text.push('-');
            }
            text.push(DIGITS[usize::from(digit)].into());
        }
        out.write_str(&text)
    }
}

impl<const HAS_DASHES: bool> Serialize for Packed<HAS_DASHES> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de, const HAS_DASHES: bool> Deserialize<'de> for Packed<HAS_DASHES> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(Self::new(&String::deserialize(source)?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_usual_forms_are_packed(uid in "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}") {
            let digest = uid.replace('-', "");
            prop_assert!(matches!(Uid::new(&uid).0, Form::Bytes(_)));
            prop_assert!(matches!(Digest::new(&digest).0, Form::Bytes(_)));
            prop_assert_eq!(Uid::new(&uid).to_string(), uid);
            prop_assert_eq!(Digest::new(&digest).to_string(), digest);
        }

        #[test]
        fn any_text_comes_back_as_it_was(text in "[0-9a-fA+]{7,9}(-?[0-9a-f]{4}){3}-?[0-9a-fF]{11,13}|.{0,40}") {
            prop_assert_eq!(&Uid::new(&text).to_string(), &text);
            prop_assert_eq!(&Digest::new(&text).to_string(), &text);
        }
    }
}
