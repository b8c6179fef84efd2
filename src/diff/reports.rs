//! Compares two reports of a server. What the later one could not have seen is never called gone.

use super::outline::{Fate, Outline};
use super::scope::Needs;
use crate::model::behavior::Difference;
use crate::model::changes::{Changes, Regraded};
use crate::model::gap::Effect;
use crate::model::manifest::{Section, Subject};
use crate::model::observation::Phase;
use crate::model::report::Report;
use crate::text::{counted, listed, readable_time, shorten};

impl Report {
    pub fn changes_since(&self, earlier: &Self) -> Changes {
        let (now, before) = (Outline::of(self), Outline::of(earlier));
        let manifests = now.can_compare_manifests(&before).then_some((&earlier.manifest, &self.manifest));
        let mut changes = Changes::between(manifests, earlier.behavior.as_ref().zip(self.behavior.as_ref()));
        let (noun, time) = (before.scope.method.noun(), readable_time(&earlier.started_at));
        changes.since = Some(format!("the {noun} of {} at {time}", earlier.target.name));
        changes.behavior_removed.retain(|Difference { tool, .. }| {
            let subject = tool.as_ref().map_or_else(Subject::default, |tool| Section::Tools.subject(tool));
            now.scope.could_see(&Needs::of_use(&subject, Phase::Call), &before.scope)
        });

        for finding in &self.findings {
            match before.severity_of(&finding.fingerprint) {
                None => changes.findings_added.push(finding.clone()),
                Some(was) if was == finding.severity => {}
                Some(was) => changes.findings_regraded.push(Regraded { finding: finding.clone(), was }),
            }
        }
        for finding in &earlier.findings {
            let needs = Needs::of_finding(finding);
            let list = match now.fate_of(&finding.fingerprint, finding.severity, &needs, &before.scope) {
                Fate::Listed(_) => continue,
                Fate::NotListed(_) => &mut changes.findings_not_listed,
                Fate::Ignored => &mut changes.findings_ignored,
                Fate::NotChecked => &mut changes.findings_not_checked,
                Fate::Gone => &mut changes.findings_gone,
            };
            list.push(finding.clone());
        }

        changes.coverage_lost = self.coverage_lost(earlier, &now, &before);
        let may_not_be_new = changes.findings_added.iter().any(|finding| before.may_hide(finding.severity));
        let remarks = [
            (self.verdict != earlier.verdict)
                .then(|| format!("the verdict was {}, and is {}", earlier.verdict, self.verdict)),
            (manifests.is_none() && self.manifest_sha256 != earlier.manifest_sha256)
                .then(|| "the manifests are not compared: only one is the server's whole list".to_owned()),
            (now.hidden > 0)
                .then(|| format!("the later report has {} that it does not list", counted(now.hidden, "finding"))),
            may_not_be_new
                .then(|| "a finding that seems new may be one that the earlier report does not list".to_owned()),
        ];
        changes.remarks = remarks.into_iter().flatten().collect();
        changes
    }

    fn coverage_lost(&self, earlier: &Self, now: &Outline, before: &Outline) -> Vec<String> {
        let (scope, old) = (&now.scope, &before.scope);
        if scope.method != old.method {
            return vec![format!("the {} does not see what the {} did", scope.method.noun(), old.method.noun())];
        }
        let items = listed(scope.lost_items(old).map(|item| shorten(item, 80)), 8);
        let items = (!items.is_empty()).then(|| format!("it did not get as far with {items}"));
        let depth =
            self.depth.filter(|_| scope.is_shallower_than(old)).map(|depth| format!("its depth is only {depth}"));
        let gaps = self.coverage.gaps.iter().filter(|gap| {
            let is_new = earlier.coverage.gaps.iter().all(|known| known.kind != gap.kind);
            is_new && (gap.effect > Effect::Stated || scope.is_a_new_gap(gap.kind, old))
        });
        items.into_iter().chain(depth).chain(gaps.map(|gap| format!("not seen: {}", gap.message))).collect()
    }
}
