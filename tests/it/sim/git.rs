//! A model of git, in which a tree is the set of edits that it contains.

use shipctl::ids::{CommitId, TreeId};

use super::simulation::MAX_UNITS;

/// One bit for each edit.
pub type EditSet = u128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditKind {
    Plain,
    /// Two of these on different branches conflict.
    SharedFile,
    ChangesSettings,
    LoosensTest,
    // A later edit can fix the kinds below.
    BreaksGate,
    /// One of these passes the gates. Two of them merge cleanly and fail the gates.
    SemanticConflict,
    RemovesTest,
    FailsCheck,
    ConflictMarkers,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct SimulatedCommit(usize);

pub struct SimulatedGit {
    /// Each commit's parent and tree. The first is its own parent.
    commits: Vec<(SimulatedCommit, EditSet)>,
    deterministic_commits: Vec<SimulatedCommit>,
    edit_count: u32,
    edits_by_kind: [EditSet; 9],
    /// Each fixing edit, and the edits that it fixes.
    fixes: Vec<(EditSet, EditSet)>,
    pub base_head: SimulatedCommit,
    pub branches: [Option<SimulatedCommit>; MAX_UNITS],
    /// Every edit that the base has ever contained.
    pub ever_on_base: EditSet,
}

impl SimulatedCommit {
    pub fn from_id(id: &CommitId) -> Self {
        Self(id.as_str().parse().unwrap())
    }

    pub fn to_id(self) -> CommitId {
        CommitId::new(self.0.to_string())
    }
}

impl SimulatedGit {
    pub fn new() -> Self {
        Self {
            commits: vec![(SimulatedCommit(0), 0)],
            deterministic_commits: Vec::new(),
            edit_count: 0,
            edits_by_kind: [0; 9],
            fixes: Vec::new(),
            base_head: SimulatedCommit(0),
            branches: [None; MAX_UNITS],
            ever_on_base: 0,
        }
    }

    pub fn get_tree(&self, commit: SimulatedCommit) -> EditSet {
        self.commits[commit.0].1
    }

    pub fn get_tree_id(&self, commit: SimulatedCommit) -> TreeId {
        TreeId::new(format!("{:x}", self.get_tree(commit)))
    }

    pub fn get_parent(&self, commit: SimulatedCommit) -> SimulatedCommit {
        self.commits[commit.0].0
    }

    pub fn create_commit(&mut self, parent: SimulatedCommit, tree: EditSet) -> SimulatedCommit {
        self.commits.push((parent, tree));
        SimulatedCommit(self.commits.len() - 1)
    }

    /// Returns the same commit for the same `parent` and `tree`.
    pub fn create_deterministic_commit(
        &mut self,
        parent: SimulatedCommit,
        tree: EditSet,
    ) -> SimulatedCommit {
        let existing = self
            .deterministic_commits
            .iter()
            .find(|existing| self.commits[existing.0] == (parent, tree));
        existing.copied().unwrap_or_else(|| {
            let commit = self.create_commit(parent, tree);
            self.deterministic_commits.push(commit);
            commit
        })
    }

    pub fn commit_edit(&mut self, parent: SimulatedCommit, kind: EditKind) -> SimulatedCommit {
        let edit = self.allocate_edit(kind);
        self.create_commit(parent, self.get_tree(parent) | edit)
    }

    /// Creates a commit that fixes every defect in `parent`.
    pub fn commit_fix(&mut self, parent: SimulatedCommit) -> SimulatedCommit {
        let defects = self.edits_by_kind[EditKind::BreaksGate as usize..]
            .iter()
            .fold(0, |union, edits| union | edits);
        let edit = self.allocate_edit(EditKind::Plain);
        self.fixes.push((edit, self.get_tree(parent) & defects));
        self.create_commit(parent, self.get_tree(parent) | edit)
    }

    /// Returns the edits of `kind` in `tree` that no other edit in it fixes.
    pub fn find_unfixed_edits(&self, tree: EditSet, kind: EditKind) -> EditSet {
        let found = tree & self.edits_by_kind[kind as usize];
        if found == 0 {
            return 0;
        }
        let fixes = self.fixes.iter().filter(|(edit, _)| tree & edit != 0);
        fixes.fold(found, |found, (_, fixed_edits)| found & !fixed_edits)
    }

    pub fn passes_gates(&self, commit: SimulatedCommit) -> bool {
        let tree = self.get_tree(commit);
        self.find_unfixed_edits(tree, EditKind::BreaksGate) == 0
            && self.find_unfixed_edits(tree, EditKind::SemanticConflict).count_ones() < 2
    }

    pub fn find_merge_base(
        &self,
        mut left: SimulatedCommit,
        mut right: SimulatedCommit,
    ) -> SimulatedCommit {
        while left != right {
            if left > right { left = self.get_parent(left) } else { right = self.get_parent(right) }
        }
        left
    }

    pub fn is_on_base(&self, commit: SimulatedCommit) -> bool {
        self.find_merge_base(commit, self.base_head) == commit
    }

    /// Returns the edits in `head` that are not in its merge base with `other`.
    pub fn diff_from_merge_base(&self, head: SimulatedCommit, other: SimulatedCommit) -> EditSet {
        self.get_tree(head) & !self.get_tree(self.find_merge_base(head, other))
    }

    /// The tree of a merge, or None if it conflicts.
    pub fn merge_trees(&self, head: SimulatedCommit, onto: SimulatedCommit) -> Option<EditSet> {
        let (head_edits, onto_edits) =
            (self.diff_from_merge_base(head, onto), self.diff_from_merge_base(onto, head));
        let has_shared_file_edit =
            |edits| self.find_unfixed_edits(edits, EditKind::SharedFile) != 0;
        (!has_shared_file_edit(head_edits & !onto_edits)
            || !has_shared_file_edit(onto_edits & !head_edits))
        .then(|| self.get_tree(onto) | head_edits)
    }

    /// Moves a unit's branch to a commit with both `work` and the branch's previous edits.
    pub fn apply_work(&mut self, unit_index: usize, work: SimulatedCommit) {
        let branch_head = self.branches[unit_index].unwrap_or(work);
        let combined_tree = self.get_tree(branch_head) | self.get_tree(work);
        self.branches[unit_index] = Some(
            match [branch_head, work]
                .into_iter()
                .find(|candidate| self.get_tree(*candidate) == combined_tree)
            {
                Some(superset) => superset,
                None => self.create_deterministic_commit(work, combined_tree),
            },
        );
    }

    pub fn move_base(&mut self, new_head: SimulatedCommit) {
        self.base_head = new_head;
        self.ever_on_base |= self.get_tree(new_head);
    }

    fn allocate_edit(&mut self, kind: EditKind) -> EditSet {
        let edit =
            EditSet::checked_shl(1, self.edit_count).expect("a history made more than 128 edits");
        self.edit_count += 1;
        self.edits_by_kind[kind as usize] |= edit;
        edit
    }
}
