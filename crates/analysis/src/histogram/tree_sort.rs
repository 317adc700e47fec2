//! Sorting by a comparison that is not transitive.
//!
//! perf breaks ties in the children column by stack depth, but only between rows of one thread. No
//! order satisfies such a rule, so the result depends on which pairs get compared. Inserting the rows
//! one by one in a red-black tree compares the pairs that perf does.

const NONE: usize = usize::MAX;

struct Node {
    parent: usize,
    /// Left, then right.
    children: [usize; 2],
    is_red: bool,
}

struct Tree {
    nodes: Vec<Node>,
    root: usize,
}

/// The numbers below `count` in order. `precedes(new, old)` is asked with `new > old`.
pub(crate) fn tree_sort(count: usize, precedes: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let mut tree = Tree { nodes: Vec::with_capacity(count), root: NONE };
    for new in 0..count {
        let (mut parent, mut side, mut at) = (NONE, 0, tree.root);
        while at != NONE {
            (parent, side) = (at, usize::from(!precedes(new, at)));
            at = tree.nodes[at].children[side];
        }
        tree.nodes.push(Node { parent: NONE, children: [NONE; 2], is_red: true });
        tree.attach(new, parent, side);
        tree.rebalance(new);
    }
    let (mut order, mut above, mut at) = (Vec::with_capacity(count), Vec::new(), tree.root);
    loop {
        while at != NONE {
            above.push(at);
            at = tree.nodes[at].children[0];
        }
        let Some(next) = above.pop() else { return order };
        order.push(next);
        at = tree.nodes[next].children[1];
    }
}

impl Tree {
    fn is_red(&self, node: usize) -> bool {
        node != NONE && self.nodes[node].is_red
    }

    fn side_of(&self, node: usize) -> usize {
        let parent = self.nodes[node].parent;
        usize::from(parent != NONE && self.nodes[parent].children[1] == node)
    }

    fn attach(&mut self, node: usize, parent: usize, side: usize) {
        match parent {
            NONE => self.root = node,
            _ => self.nodes[parent].children[side] = node,
        }
        if node != NONE {
            self.nodes[node].parent = parent;
        }
    }

    /// Rotates `node` into its parent's place.
    fn lift(&mut self, node: usize) {
        let (parent, side) = (self.nodes[node].parent, self.side_of(node));
        self.attach(node, self.nodes[parent].parent, self.side_of(parent));
        self.attach(self.nodes[node].children[1 - side], parent, side);
        self.attach(parent, node, 1 - side);
    }

    fn rebalance(&mut self, mut node: usize) {
        while self.is_red(self.nodes[node].parent) {
            let mut parent = self.nodes[node].parent;
            let grandparent = self.nodes[parent].parent;
            let uncle = self.nodes[grandparent].children[1 - self.side_of(parent)];
            self.nodes[grandparent].is_red = true;
            if self.is_red(uncle) {
                self.nodes[parent].is_red = false;
                self.nodes[uncle].is_red = false;
                node = grandparent;
                continue;
            }
            if self.side_of(node) != self.side_of(parent) {
                self.lift(node);
                parent = node;
            }
            self.lift(parent);
            self.nodes[parent].is_red = false;
            break;
        }
        self.nodes[self.root].is_red = false;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn with_a_true_order_it_is_a_stable_sort(keys in proptest::collection::vec(0..20_u8, 0..200)) {
            let mut expected = Vec::from_iter(0..keys.len());
            expected.sort_by_key(|&index| keys[index]);
            prop_assert_eq!(tree_sort(keys.len(), |new, old| keys[new] < keys[old]), expected);
        }
    }

    #[test]
    fn sorted_input_takes_few_comparisons() {
        let comparisons = Cell::new(0);
        tree_sort(1 << 12, |new, old| {
            comparisons.set(comparisons.get() + 1);
            new < old
        });
        assert!(comparisons.get() <= (1 << 12) * 2 * 12);
    }
}
