//! A write over a live copy, and which of its carried values to leave behind after all: those that only the server chose, and those that it refuses.

use serde_json::Value;

use super::allocated::remove;

/// What to send in place of a live copy.
pub struct Update {
    /// Holds the live copy's UID and resourceVersion, so that it replaces only what was read.
    pub body: Value,
    /// The JSON pointers, in the live copy, of the fields that other programs added and that stay.
    pub carried: Vec<String>,
    /// A field of the body that the live copy lacks or has otherwise: one that someone else wrote, if there
    /// is one, since the server may only have normalised ours.
    pub differs_at: Option<String>,
    /// Whether the copy changed since our last write only in ways that this one would keep.
    /// It holds only if the proof is about our last write: a field that we added since is not noticed.
    pub needless: bool,
    /// Whether it takes Pods away by a decision of ours, so that their claims must first be retained.
    pub is_our_scale_down: bool,
    /// The outermost of the `carried` values.
    pub(super) of_programs: Vec<String>,
    /// The carried values that the member added as it admitted a write.
    pub(super) admitted: Vec<String>,
}

impl Update {
    /// The live copy without the fields that are carried for other programs, if there are any.
    ///
    /// A server credits a writer with the defaults that it filled in, too. What comes back unchanged from a dry run of
    /// this object was not chosen, and would stand against an edit of the fields that it follows from.
    pub fn probe(&self, live: &Value) -> Option<Value> {
        let mut fields = self.doubtful_fields().peekable();
        fields.peek()?;
        let mut probe = live.clone();
        fields.for_each(|path| remove(&mut probe, path));
        Some(probe)
    }

    /// The carried fields that the answer to [`Self::probe`] shows to be defaults.
    pub fn defaults(&self, live: &Value, answer: &Value) -> Vec<String> {
        let came_back = |path: &&String| answer.pointer(path) == live.pointer(path);
        self.doubtful_fields().filter(came_back).cloned().collect()
    }

    /// No server adds an item to a list by default.
    fn doubtful_fields(&self) -> impl Iterator<Item = &String> {
        let is_item = |path: &str| {
            path.rsplit('/')
                .next()
                .is_some_and(|last| last.parse::<usize>().is_ok())
        };
        let is_field = move |path: &&String| !is_item(path) && !path.starts_with("/metadata/");
        self.of_programs.iter().filter(is_field)
    }

    /// The carried values nearest to the fields that a member refused, such as `spec.ports[1].name`.
    pub fn suspects<'a>(&self, refused: impl Iterator<Item = &'a str>) -> Vec<String> {
        let mut suspects = Vec::new();
        for field in refused {
            let field: Vec<_> = field
                .split(['.', '[', ']'])
                .filter(|segment| !segment.is_empty())
                .collect();
            let nearness = |path: &String| {
                path.split('/')
                    .skip(1)
                    .zip(&field)
                    .take_while(|(a, b)| a == *b)
                    .count()
            };
            let carried = self.of_programs.iter().chain(&self.admitted);
            // As far off as another item of the list that the refused field is in.
            let furthest = field.len().saturating_sub(2).max(1);
            let nearest = carried.clone().map(nearness).fold(furthest, usize::max);
            suspects.extend(carried.filter(|path| nearness(path) == nearest).cloned());
        }
        suspects
    }
}
