//! The demo's final checks. Each is computed from git and the ledger, and can fail.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::repository::START_TAG;
use crate::contract::{FindingAction, FindingSource};
use crate::git::Git;
use crate::ids::{BranchName, CommitId, PlanId, Role, UnitId, UnitRef};
use crate::ledger::{Ledger, StoredEvent};
use crate::logging::LogError;
use crate::unit::{StateKind, Unit, UnitEvent};

pub(crate) struct DemoCheck {
    pub topic: &'static str,
    /// `None` if the check failed.
    pub evidence: Option<String>,
}

struct DemoInspector<'a> {
    git: &'a Git,
    ledger: &'a Ledger,
    main_head: CommitId,
    killed_at: Timestamp,
}

pub(crate) fn build_unit_ref(id: &str) -> UnitRef {
    UnitRef { plan: PlanId::new("demo"), unit: UnitId::new(id) }
}

pub(crate) fn run_checks(
    git: &Git,
    ledger: &Ledger,
    killed_at: Timestamp,
) -> Result<Vec<DemoCheck>> {
    let main_head = git
        .find_branch_head(&BranchName::new("main"))?
        .context("the demo repository has no branch main")?;
    let inspector = DemoInspector { git, ledger, main_head, killed_at };
    let checks = [
        ("In parallel", inspector.check_ordering()?),
        ("Review", inspector.check_review()?),
        ("Test guard", inspector.check_guard()?),
        ("Handoff", inspector.check_handoff()?),
        ("kill -9", inspector.check_recovery()?),
        ("Merged", inspector.check_merges()?),
    ];
    Ok(checks.map(|(topic, evidence)| DemoCheck { topic, evidence }).into())
}

impl DemoInspector<'_> {
    fn check_ordering(&self) -> Result<Option<String>> {
        let read_seq_range = |id| {
            let events = self.read_events(id)?;
            let seq_range = events
                .first()
                .zip(events.last())
                .map(|(first, last)| (first.sequence, last.sequence));
            seq_range.with_context(|| format!("unit {id} has no events in the ledger"))
        };
        let (independent, (last_start, _)) = (
            [read_seq_range("U1")?, read_seq_range("U2")?, read_seq_range("U3")?],
            read_seq_range("U4")?,
        );
        let overlap =
            independent.iter().all(|(start, _)| independent.iter().all(|(_, end)| start < end));
        let waited = independent.iter().all(|(_, end)| *end < last_start);
        Ok((overlap && waited).then(|| "U1, U2 and U3 ran at once. U4 waited for them.".into()))
    }

    fn check_review(&self) -> Result<Option<String>> {
        Ok(self.find_fixed_finding("U2", FindingSource::Review)?.map(|(file, message)| {
            format!("The reviewer requested changes, and U2 fixed {file}:\n\"{message}\"")
        }))
    }

    fn check_guard(&self) -> Result<Option<String>> {
        let Some((file, _)) = self.find_fixed_finding("U3", FindingSource::Guard)? else {
            return Ok(None);
        };
        Ok(self.git.read_blob(&self.main_head, &file)?.map(|_| {
            format!("U3 deleted {file} to pass its gate.\nThe guard detected it, and the test is still on main.")
        }))
    }

    fn check_handoff(&self) -> Result<Option<String>> {
        let deviations = self
            .ledger
            .get_contract(&build_unit_ref("U4"))?
            .into_iter()
            .flat_map(|contract| contract.deviations);
        Ok(deviations.last().map(|(from, deviation)| {
            format!(
                "{from} deviated from the plan (\"{}\").\nU4's contract includes the deviation.",
                deviation.actual
            )
        }))
    }

    fn check_recovery(&self) -> Result<Option<String>> {
        let (events, coding) = (self.read_events("U4")?, Role::Coding.as_str());
        let collect_timestamps = |predicate: &dyn Fn(&UnitEvent) -> bool| -> Vec<_> {
            events
                .iter()
                .filter(|stored| predicate(&stored.event))
                .map(|stored| stored.timestamp)
                .collect()
        };
        let starts = collect_timestamps(&|event| {
            matches!(event, UnitEvent::State { state, step: Some(step), .. }
                if state.kind == StateKind::Child && step.kind == coding)
        });
        let ends = collect_timestamps(
            &|event| matches!(event, UnitEvent::ChildEnded { step, .. } if step.kind == coding),
        );
        let survived = matches!((&starts[..], &ends[..]), ([start], [end])
            if *start <= self.killed_at && self.killed_at < *end);
        Ok(survived.then(|| "U4's agent survived the kill, and was started only once.".into()))
    }

    fn check_merges(&self) -> Result<Option<String>> {
        let start = self
            .git
            .find_commit(START_TAG)?
            .with_context(|| format!("the demo repository has no tag {START_TAG}"))?;
        let commit_count = self.git.list_commits(&start.id, &self.main_head)?.len();
        let units = self.ledger.load_units(&build_unit_ref("U1").plan)?;
        let is_on_main = |unit: &&Unit| {
            let commit = unit.evidence.landed_commit.as_ref();
            commit.is_some_and(|commit| {
                self.git
                    .is_ancestor(commit, &self.main_head)
                    .ok_or_log("check that a unit is on main")
                    == Some(true)
            })
        };
        let landed_count = units.values().filter(is_on_main).count();
        Ok((landed_count == units.len() && landed_count == commit_count)
            .then(|| format!("{landed_count} units are {commit_count} commits on main.")))
    }

    /// Returns the file and message of a finding from `source` that unit `id` fixed.
    fn find_fixed_finding(
        &self,
        id: &str,
        source: FindingSource,
    ) -> Result<Option<(String, String)>> {
        let unit = self.ledger.get_unit(&build_unit_ref(id))?;
        let mut resolved_findings = unit.iter().flat_map(Unit::get_resolved_findings);
        let fixed = resolved_findings.find(|resolved| {
            resolved.finding.source == source && resolved.action == FindingAction::Fixed
        });
        Ok(fixed.and_then(|resolved| {
            Some((resolved.finding.file.clone()?, resolved.finding.message.clone()))
        }))
    }

    fn read_events(&self, id: &str) -> Result<Vec<StoredEvent>> {
        self.ledger.list_events(&build_unit_ref(id), 0)
    }
}
