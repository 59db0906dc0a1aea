//! The pages in which a block differs from the one that the standby has in its place.

use anyhow::{Context, Result};
use borsh::{BorshDeserialize, BorshSerialize};

use crate::mover::linux::{patch::PAGE, records::BLOCK};

const PAGES_OF_A_BLOCK: usize = BLOCK / PAGE;
const _: () = assert!(PAGES_OF_A_BLOCK <= u64::BITS as usize);

/// Short, since the digest of the block verifies the result.
pub type PageDigest = [u8; 8];

/// The key of the pages' digests. Each round has its own, so two pages are mistaken for each other only once.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Salt([u8; 32]);

impl Salt {
    pub fn random() -> Self {
        Self(blake3::hash(uuid::Uuid::new_v4().as_bytes()).into())
    }

    pub fn digests_of(&self, block: &[u8]) -> Vec<PageDigest> {
        Vec::from_iter(block.chunks(PAGE).map(|page| self.digest_of(page)))
    }

    fn digest_of(&self, page: &[u8]) -> PageDigest {
        let digest = blake3::keyed_hash(&self.0, page);
        std::array::from_fn(|at| digest.as_bytes()[at])
    }
}

/// Some pages of one block.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Pages {
    /// A bit for each page of the block.
    which: u64,
    pub bytes: Vec<u8>,
}

impl Pages {
    /// Those that do not have their digests. With no digests, that is all of them.
    pub fn that_differ(block: &[u8], theirs: &[PageDigest], salt: &Salt) -> Self {
        let mut pages = Self::default();
        for (number, page) in block.chunks(PAGE).enumerate() {
            let differs = |digest: &PageDigest| *digest != salt.digest_of(page);
            if theirs.get(number).is_none_or(differs) {
                pages.which |= 1 << number;
                pages.bytes.extend_from_slice(page);
            }
        }
        pages
    }

    /// Each with where it begins in the block.
    pub fn each(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let numbers = (0..PAGES_OF_A_BLOCK).filter(|number| self.which & (1 << number) != 0);
        let starts = numbers.map(|number| number * PAGE);
        starts.zip(self.bytes.chunks(PAGE))
    }

    pub fn lay_over(&self, block: &mut [u8]) -> Result<()> {
        for (start, page) in self.each() {
            let place = block.get_mut(start..start + page.len());
            let place = place.context("a page lies outside its block")?;
            place.copy_from_slice(page);
        }
        Ok(())
    }
}
