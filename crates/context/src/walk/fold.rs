//! When to fold. Carrying old results costs a little on every request, and dropping them costs one
//! rewrite of the cache, so this is renting against buying: buy once the rent paid nears the price.

use super::{Reach, Walk};
use crate::models::Cache;
use crate::{Bill, Passthrough, ReceiptKind};

/// How many steps back a cache of request endings is trusted to look. It looks 20 endings back, and a
/// step can hold more than one.
const ENDINGS_LOOKBACK: usize = 18;

#[derive(Default)]
pub(super) struct State {
    /// The walk has met thinking that an edit before it would void.
    pub bound: bool,
    /// Steps that have a cache entry just before them, in order.
    pub cache_entries: Vec<usize>,
    /// The first step whose thinking is still sent.
    first_thinking: Option<usize>,
    /// How many entries are no longer fresh.
    aged: usize,
    /// Those of them that are not folded yet, and the sum of their savings.
    old: Vec<usize>,
    old_bytes: usize,
    /// Entries that a fresh duplicate points at.
    pinned: Vec<usize>,
    /// Bytes that a fold would have removed when the last generation ended.
    foldable: usize,
    /// What carrying foldable bytes has cost since the last fold.
    rent: f64,
    /// The caller asked for a fold.
    requested: bool,
}

impl Walk<'_> {
    pub(super) fn note_thinking(&mut self, weight: usize) {
        let at = self.steps.len() - 1;
        self.steps[at].thinking += weight;
        if self.model.binds_thinking {
            self.folding.bound = true;
            self.folding.first_thinking.get_or_insert(at);
        }
    }

    pub(super) fn pin(&mut self, source: usize, step: usize) {
        if self.entries[source].pinned_by.replace(step).is_none() {
            self.folding.pinned.push(source);
        }
    }

    /// Decides before the new results are seen, so that nothing added to this request can undo a fold.
    pub(super) fn after_generation(&mut self, block: usize) -> Result<(), Passthrough> {
        self.summary.frontiers = None;
        if self.reach == Reach::Duplicates {
            return Ok(());
        }
        self.spend(self.folding.pinned.len())?;
        let fresh_from = self.fresh_from();
        let (state, entries) = (&mut self.folding, &mut self.entries);
        while let Some(entry) = entries.get(state.aged).filter(|entry| entry.step < fresh_from) {
            if entry.saving > 0 {
                state.old.push(state.aged);
                state.old_bytes += entry.saving;
            }
            state.aged += 1;
        }
        state.pinned.retain(|&at| entries[at].pinned_by.take_if(|step| *step < fresh_from).is_none());
        let held: usize =
            state.pinned.iter().filter(|&&at| at < state.aged).map(|&at| entries[at].saving).sum();
        state.foldable = state.old_bytes - held;
        state.rent += self.model.prices.carry(state.foldable);
        state.requested |= self.settings.fold_at.contains(&self.steps.len());
        state.requested &= state.foldable > 0;
        if !state.bound && self.fold_is_due() { self.fold(block) } else { Ok(()) }
    }

    pub(super) fn at_prompt(&mut self, block: usize) -> Result<(), Passthrough> {
        self.spend(self.folding.pinned.len())?;
        if self.folding.bound && self.open.is_empty() && self.fold_is_due() {
            self.fold(block)
        } else {
            Ok(())
        }
    }

    pub(super) fn fold_is_due(&self) -> bool {
        let state = &self.folding;
        if !state.requested && state.foldable < self.rules.min_fold {
            return false;
        }
        let (Some(first), Some(last)) = (self.first_edit(), self.steps.last()) else { return false };
        let kept = self.anchor(first).map_or(0, |step| self.steps[step].before);
        let rewrite = self.model.prices.rewrite(last.before.saturating_sub(kept + state.foldable));
        // A young conversation has saved nothing yet, and may end before a rewrite pays off.
        let Bill { direct, projected } = self.summary.conversation;
        let affordable = projected + rewrite <= (1.0 + self.rules.max_overrun) * direct;
        state.requested || (affordable && state.rent >= self.rules.fold_multiple * rewrite)
    }

    fn fresh_from(&self) -> usize {
        self.steps.len().saturating_sub(self.rules.fresh_steps)
    }

    /// The first step that a fold would change.
    fn first_edit(&self) -> Option<usize> {
        let mut old = self.folding.old.iter().map(|&at| &self.entries[at]);
        let step = old.find(|entry| entry.pinned_by.is_none())?.step;
        Some(step.min(self.folding.first_thinking.unwrap_or(step)))
    }

    /// The last step up to which the cache can still be read after an edit in step `edited`.
    fn anchor(&self, edited: usize) -> Option<usize> {
        let entries = &self.folding.cache_entries;
        let entry = entries[..entries.partition_point(|&step| step <= edited)].last().copied();
        match self.model.cache {
            Cache::Prefix => Some(edited),
            Cache::Markers => entry,
            Cache::Endings => entry.filter(|step| self.steps.len() - step <= ENDINGS_LOOKBACK),
        }
    }

    /// Turns every old result into a receipt, just before `block`.
    pub(super) fn fold(&mut self, block: usize) -> Result<(), Passthrough> {
        let Some(first) = self.first_edit() else { return Ok(()) };
        self.spend(self.steps.len() - first + self.folding.old.len())?;
        let (anchor, fresh_from) = (self.anchor(first), self.fresh_from());
        let (state, entries, steps) = (&mut self.folding, &mut self.entries, &mut self.steps);
        state.old.retain(|&at| {
            let entry = &mut entries[at];
            if entry.pinned_by.is_none() {
                entry.receipt = Some(ReceiptKind::Folded);
                steps[entry.step].removed += entry.saving;
                state.old_bytes -= entry.saving;
            }
            entry.pinned_by.is_some()
        });
        let mut removed = 0;
        for step in &mut steps[first..] {
            step.before -= removed;
            removed += std::mem::take(&mut step.removed);
            removed += if state.bound { std::mem::take(&mut step.thinking) } else { 0 };
        }
        self.shown.total -= removed;
        self.shown.cached = anchor.map_or(0, |step| steps[step].before);

        // The next fold cannot edit anything before the frontier, so an entry there will spare it a rewrite.
        let frontier = state.old.first().map_or(fresh_from, |&at| entries[at].step);
        state.cache_entries.truncate(state.cache_entries.partition_point(|&step| step <= first));
        if self.model.cache == Cache::Markers && frontier > first {
            state.cache_entries.push(frontier);
        }
        let block_of = |step: usize| steps[step].first_block;
        self.summary.frontiers = Some([anchor.map(block_of), (frontier > first).then(|| block_of(frontier))]);
        self.summary.folds += 1;
        if state.bound {
            self.summary.thinking_from = block;
        }
        (state.first_thinking, state.foldable, state.rent, state.requested) = (None, 0, 0.0, false);
        Ok(())
    }
}
