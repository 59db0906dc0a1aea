//! Staging the files beside a standby's last copy.

use anyhow::{Context, Result, bail};
use futures::{FutureExt, TryFutureExt, future::try_join_all};
use tokio::time::Instant;

use super::rounds::{Leg, Rounds, names_of};
use crate::{
    api::{
        ObjectKey,
        code::Reason,
        consistency::Consistency,
        moves::{ClaimVersion, StagedClaim},
        now,
    },
    controller::moves::{
        carry::{Meter, Sides},
        work::{Passing, Work},
    },
    copies::{
        marks::mark_of,
        movers::{Group, Movers, volumes},
        standby::{self, StandbyCopy},
        survey::Outdated,
    },
    engine::moves::request::{Outcome, Pass},
    plan::{
        data::{
            claims::uid_of,
            mover_pod::MoverKind,
            pass::{Objection, of_one_moment},
            standby_copy::CopiedClaim,
        },
        preview::Usages,
    },
};

impl Work<'_> {
    /// All that is read while the workload runs. Unless a stop follows, that is the whole copy.
    pub async fn stage(&self) -> Result<Outcome> {
        self.reserve().await?;
        let (draft, groups) = self.draft().await?;
        let mut sets = self.sets_of_one_moment(&groups)?;
        let mut read_groups = groups.clone();
        let warnings = self.take_snapshots(&mut sets, &mut read_groups).await?;
        self.leave_out_the_unreadable(&mut sets, &mut read_groups)?;

        let (mut source, mut destination) = futures::try_join!(
            self.movers(MoverKind::Source),
            self.movers(MoverKind::Destination)
        )?;
        let read_groups = Vec::from_iter(&read_groups);
        let settle = async {
            destination.start(&Vec::from_iter(&groups)).await?;
            self.begin(&draft, &destination).await
        };
        let ((), (mut kept, is_intact)) = futures::try_join!(source.start(&read_groups), settle)?;
        if !is_intact {
            self.forget_the_damaged_copy(&draft).await?;
            kept.clear();
        }
        let legs = sets.concat();
        self.check_the_snapshots(&legs).await?;

        let sides = Sides {
            source,
            destination,
        };
        let began = Instant::now();
        let read = Meter::default();
        let rounds = Rounds::new(&sides, &read, &draft.pass);
        let copying = async {
            self.fill(&rounds, &legs, &kept).await?;
            let mut work = Vec::new();
            for set in &sets {
                work.push(self.stage_a_set(&rounds, set, &warnings).boxed());
            }
            self.run(work, &read).await
        };
        let staged = tokio::select! {
            biased;
            staged = copying => staged?.concat(),
            error = self.until_it_is_void(&legs, &groups), if self.stored.is_pass() => return Err(error),
        };
        let pass = Pass {
            bytes: rounds.bytes_sent(),
            seconds: began.elapsed().as_secs_f64(),
        };

        if !self.stored.is_pass() {
            self.outdate_old_copies().await?;
            self.check_everything(false).await?;
            return Ok(Outcome::Copied(pass));
        }
        if self.stops() {
            self.check_the_baseline().await?;
            return Ok(Outcome::Copied(pass));
        }
        self.check_what_is_staged(&staged, &kept).await?;
        Ok(Outcome::Staged {
            pass,
            claims: staged,
            generations: Vec::new(),
            warnings,
        })
    }

    /// The last round, while the workload is stopped. Returns what was sent too.
    pub async fn stage_the_rest(&self, sides: &Sides) -> Result<(u64, Vec<StagedClaim>)> {
        let copies = standby::read(self.destination()?, self.namespace()?).await?;
        let mut kept = Vec::from_iter(copies.into_iter().flat_map(|copy| copy.claims));
        let filled = &self.status.memory.filled;
        kept.retain(|copied| filled.iter().any(|claim| claim.uid == copied.uid));

        let mut legs = Vec::new();
        let mut unread = Vec::new();
        for planned in self.planned_claims() {
            let (claim, to) = planned.keys();
            let leg = Leg {
                claim,
                to,
                snapshot: None,
            };
            if planned.must_stop_first {
                unread.push(leg.clone());
            }
            legs.push(leg);
        }
        let read = Meter::default();
        let rounds = Rounds::new(sides, &read, &self.stored.metadata.uid);
        self.fill(&rounds, &unread, &kept).await?;
        let mut work = Vec::new();
        for leg in legs.chunks(1) {
            work.push(rounds.of_still_files(leg).boxed());
        }
        let staged = self.run(work, &read).await?.concat();
        self.check_what_is_staged(&staged, &kept).await?;
        Ok((rounds.bytes_sent(), staged))
    }

    fn stops(&self) -> bool {
        !self.stored.is_pass() || self.standby_request().consistency == Consistency::Stop
    }

    /// The copy as it is to be committed, but for the digests of its files.
    async fn draft(&self) -> Result<(StandbyCopy, Vec<Group>)> {
        let copy_as_of = now();
        let relocation = self.relocation()?;
        let host = if self.stored.is_pass() {
            let (host, present) = self.read_the_request_again().await?;
            if present.frozen != relocation.frozen {
                bail!(Objection::void("it has been edited during the pass"));
            }
            host
        } else {
            self.own_snapshot().await?
        };
        let plans = host.plans(&Usages::default());
        let groups = self.groups_in(&host).await?;
        if self.stored.is_pass() {
            self.check_at_rest(&plans)?;
            self.check_the_flows(&host, &groups).await?;
        }

        let mut claims = Vec::new();
        for group in &groups {
            for volume in &group.volumes {
                let ObjectKey { namespace, name } = volume.destination_key();
                let outdated = || Outdated(format!("the claim {} has changed", volume.key));
                let mark = mark_of(&volume.source).with_context(outdated)?;
                claims.push(CopiedClaim {
                    namespace,
                    name,
                    uid: uid_of(&volume.destination).to_owned(),
                    source_uid: mark.uid,
                    id: mark.id,
                    generation: mark.generation,
                    user: group.user.as_ref().map(ToString::to_string),
                    ..CopiedClaim::default()
                });
            }
        }
        let filled = &self.status.memory.filled;
        let is_reserved = |claim: &CopiedClaim| {
            let is_it = |filled: &ClaimVersion| filled.uid == claim.uid;
            filled.iter().any(is_it)
        };
        if claims.len() != filled.len() || !claims.iter().all(is_reserved) {
            bail!(Outdated("its claims have changed".to_owned()));
        }
        let draft = StandbyCopy {
            pass: self.stored.metadata.uid.clone(),
            copy_as_of,
            from: self.status.from.clone(),
            workloads: self.holdings()?,
            claims,
            mover: self.stored.spec.mover.clone(),
            revision: relocation.keep_revision(&plans)?,
        };
        Ok((draft, groups))
    }

    fn sets_of_one_moment(&self, groups: &[Group]) -> Result<Vec<Vec<Leg>>> {
        let volumes = volumes(groups);
        let claims = Vec::from_iter(volumes.iter().map(|volume| volume.key.name.as_str()));
        let legs_of = |set: Vec<&str>| {
            let mut legs = Vec::new();
            for volume in &volumes {
                if set.contains(&volume.key.name.as_str()) {
                    legs.push(Leg {
                        claim: volume.key.clone(),
                        to: volume.destination_key(),
                        snapshot: None,
                    });
                }
            }
            legs
        };
        let sets = of_one_moment(&claims, &self.holdings()?);
        Ok(sets.into_iter().map(legs_of).collect())
    }

    /// Returns why those that were offered have failed.
    async fn take_snapshots(
        &self,
        sets: &mut [Vec<Leg>],
        groups: &mut [Group],
    ) -> Result<Vec<String>> {
        if !self.may_use_snapshots() {
            return Ok(Vec::new());
        }
        // An earlier attempt's would be older than the copy's date.
        self.remove_snapshots().await?;
        let mut alone = Vec::new();
        for set in sets {
            if let [leg] = &mut set[..] {
                alone.push(leg);
            }
        }
        let mut snapshots = Vec::new();
        for group in groups {
            let is_its = |leg: &&mut Leg| group.volumes.iter().any(|own| own.key == leg.claim);
            if let Some(index) = alone.iter().position(is_its) {
                snapshots.push(self.take_a_snapshot(alone.swap_remove(index), group));
            }
        }
        let failures = try_join_all(snapshots).await?;
        Ok(failures.into_iter().flatten().collect())
    }

    /// A claim that only one Pod may mount is read from a snapshot, or after a stop.
    fn leave_out_the_unreadable(
        &self,
        sets: &mut [Vec<Leg>],
        groups: &mut Vec<Group>,
    ) -> Result<()> {
        let all = sets.concat();
        let is_a_snapshot =
            |key: &ObjectKey| all.iter().any(|leg| leg.snapshot.as_ref() == Some(key));
        let is_unreadable = |group: &mut Group| {
            group.must_stop_first()
                && !group
                    .volumes
                    .iter()
                    .any(|volume| is_a_snapshot(&volume.key))
        };
        let unreadable = Vec::from_iter(groups.extract_if(.., is_unreadable));
        for volume in volumes(&unreadable) {
            if !self.stops() {
                bail!(Objection::new(
                    Reason::Refused,
                    format!(
                        "the claim {} in {} is in a Pod with a ReadWriteOncePod claim, so no mover can read it while that runs; set consistency to Stop",
                        volume.key, self.status.from
                    )
                ));
            }
            for set in sets.iter_mut() {
                set.retain(|leg| leg.claim != volume.key);
            }
        }
        Ok(())
    }

    /// Takes the standby over from any earlier pass, and settles its volumes. Returns those that hold a copy to keep,
    /// and whether all of them are intact.
    async fn begin(
        &self,
        draft: &StandbyCopy,
        movers: &Movers,
    ) -> Result<(Vec<CopiedClaim>, bool)> {
        let member = self.destination()?;
        let namespace = self.namespace()?;
        let copies = standby::begin(member, namespace, draft).await?;
        let mut kept = Vec::new();
        let mut settlings = Vec::new();
        for claim in &draft.claims {
            let mut all = copies.iter();
            let copied = all.find_map(|copy| Some((copy, copy.claim(&claim.uid)?)));
            kept.extend(copied.map(|(_, copied)| copied.clone()));
            settlings.push(settle(movers, claim.key(), copied).map_err(Passing::unless_refused));
        }
        let is_intact = !try_join_all(settlings).await?.contains(&false);
        Ok((kept, is_intact))
    }

    /// A move goes on as with a first copy. A pass ends, so that its policy learns that there is no copy.
    async fn forget_the_damaged_copy(&self, draft: &StandbyCopy) -> Result<()> {
        let member = self.destination()?;
        let namespace = self.namespace()?;
        standby::forget(member, namespace, &draft.claim_uids()).await?;
        if !self.stored.is_pass() {
            return standby::begin(member, namespace, draft).await.map(drop);
        }
        let to = member.name();
        let message = format!(
            "the files in {to} are no longer those that were copied there; the next pass copies them anew"
        );
        bail!(Objection::new(Reason::NoCopy, message))
    }

    /// Writes in place to the claims that hold no copy.
    async fn fill(&self, rounds: &Rounds<'_>, legs: &[Leg], kept: &[CopiedClaim]) -> Result<()> {
        let mut work = Vec::new();
        for leg in legs {
            if kept.iter().any(|copied| copied.key() == leg.to) {
                continue;
            }
            // What is left of an old or a damaged copy is still worth more than nothing.
            if self.stored.is_pass()
                && rounds
                    .would_wipe(leg)
                    .await
                    .map_err(Passing::unless_refused)?
            {
                bail!(self.source_is_empty(&leg.to.name));
            }
            work.push(rounds.fill(leg).boxed());
        }
        self.run(work, rounds.read).await.map(drop)
    }

    async fn stage_a_set(
        &self,
        rounds: &Rounds<'_>,
        legs: &[Leg],
        failed_snapshots: &[String],
    ) -> Result<Vec<StagedClaim>> {
        if self.stops() {
            return rounds.catch_up(legs).await.map(|()| Vec::new());
        }
        if legs.iter().all(|leg| leg.snapshot.is_some()) {
            return rounds.of_still_files(legs).await;
        }
        let (staged, advice) = if self.standby_request().consistency == Consistency::Hold {
            let advice = "a Pod writes in which the command does not run; name its container, or set consistency to Stop";
            (self.under_hold(rounds, legs).await?, advice)
        } else {
            let advice = "set consistency to Stop or Hold";
            (rounds.until_rest(legs).await?, advice)
        };
        let Some(staged) = staged else {
            let cause = format!(
                "the files of {} in {} never rest, so a copy would be torn",
                names_of(legs),
                self.status.from
            );
            let parts = [&[cause][..], failed_snapshots, &[advice.to_owned()]].concat();
            bail!(Objection::new(Reason::NeverAtRest, parts.join("; ")));
        };
        Ok(staged)
    }

    async fn check_what_is_staged(
        &self,
        staged: &[StagedClaim],
        kept: &[CopiedClaim],
    ) -> Result<()> {
        // A claim may have got a new disk, and kept its mark.
        for claim in staged.iter().filter(|claim| claim.files == 0) {
            let had_files = |copied: &CopiedClaim| copied.name == claim.name && copied.files > 0;
            if kept.iter().any(had_files) {
                bail!(self.source_is_empty(&claim.name));
            }
        }
        self.check_the_baseline().await?;
        self.agreed_claims(self.source()?).await.map(drop)
    }

    pub fn source_is_empty(&self, claim: &str) -> Objection {
        let from = &self.status.from;
        let to = &self.stored.spec.to;
        Objection::new(
            Reason::SourceNotCurrent,
            format!(
                "the claim {claim:?} has files in {to}, and is empty in {from}; fail over if {from} has lost them, or else delete that claim in {to}"
            ),
        )
    }
}

/// Says whether the volume holds what it should.
async fn settle(
    movers: &Movers,
    claim: ObjectKey,
    copied: Option<(&StandbyCopy, &CopiedClaim)>,
) -> Result<bool> {
    let Some((copy, copied)) = copied else {
        return movers.settle(&claim, None).await.map(|_| true);
    };
    let movers = movers.with_rules_of(&copy.mover);
    let summary = movers.settle(&claim, Some(&copied.digest)).await?;
    Ok(summary.is_verified)
}
