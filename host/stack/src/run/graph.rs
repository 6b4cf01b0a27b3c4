//! Which apps wait for which. It never has a cycle. No I/O.

use std::collections::BTreeSet;

pub struct Graph {
    needs: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(needs: Vec<Vec<usize>>) -> Self {
        Self { needs }
    }

    pub fn push(&mut self, needs: Vec<usize>) {
        self.needs.push(needs);
    }

    pub fn needs(&self, at: usize) -> &[usize] {
        &self.needs[at]
    }

    pub fn reversed(&self) -> Self {
        let mut dependents = vec![Vec::new(); self.needs.len()];
        for (at, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|it| dependents[*it].push(at));
        }
        Self::new(dependents)
    }

    /// The chosen apps in reverse order among themselves, and apart from the others, which keep theirs.
    pub fn reversed_among(&self, is_chosen: impl Fn(usize) -> bool) -> Self {
        let mut graph = Self::new(vec![Vec::new(); self.needs.len()]);
        for at in 0..self.needs.len() {
            for need in self.nearest(at, |it| is_chosen(it) == is_chosen(at)) {
                match is_chosen(at) {
                    true => graph.needs[need].push(at),
                    false => graph.needs[at].push(need),
                }
            }
        }
        graph
    }

    /// Those that count of the apps that `at` needs, directly or through apps that do not.
    pub fn nearest(&self, at: usize, counts: impl Fn(usize) -> bool) -> Vec<usize> {
        let reached = self.reach(at, |it| !counts(it));
        reached.into_iter().filter(|it| counts(*it)).collect()
    }

    /// All that `at` needs, however indirectly.
    pub fn ancestors(&self, at: usize) -> BTreeSet<usize> {
        self.reach(at, |_| true)
    }

    fn reach(&self, at: usize, goes_on: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let (mut seen, mut open) = (BTreeSet::new(), self.needs[at].clone());
        while let Some(next) = open.pop() {
            if seen.insert(next) && goes_on(next) {
                open.extend(&self.needs[next]);
            }
        }
        seen
    }

    /// Has `at` wait for `need` too, unless that makes a cycle. Returns whether it waits.
    pub fn add(&mut self, at: usize, need: usize) -> bool {
        let fits = at != need && !self.ancestors(need).contains(&at);
        if fits && !self.needs[at].contains(&need) {
            self.needs[at].push(need);
        }
        fits
    }

    /// Each app after those that it needs.
    pub fn order(&self) -> Vec<usize> {
        crate::order::sorted(&self.needs).unwrap_or_default()
    }

    /// For each app, the length of the longest chain of needs below it.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.needs.len()];
        for at in self.order() {
            let below = self.needs[at].iter().map(|it| depths[*it] + 1).max();
            depths[at] = below.unwrap_or_default();
        }
        depths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_holds_through_apps_that_do_not_count() {
        let chain = Graph::new(vec![vec![], vec![0], vec![1], vec![2]]);
        assert_eq!(chain.nearest(3, |it| it != 2), [1]);
        assert_eq!(chain.depths(), [0, 1, 2, 3]);
        let split = chain.reversed_among(|it| it % 2 == 1);
        assert_eq!(split.needs, [vec![], vec![3], vec![0], vec![]]);
    }

    #[test]
    fn no_added_need_makes_a_cycle() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut graph = Graph::new(vec![Vec::new(); 7]);
            for _ in 0..20 {
                let (at, need) = (random.usize(..7), random.usize(..7));
                assert_eq!(
                    graph.add(at, need),
                    graph.needs(at).contains(&need),
                    "{seed}"
                );
            }
            let split = graph.reversed_among(|it| it < 3);
            assert_eq!((graph.order().len(), split.order().len()), (7, 7), "{seed}");
        }
    }
}
