//! Finds what each `dependsOn` means, and puts every app after those that it needs. No I/O.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use anyhow::{Result, bail};
use belay_spec::Member;

pub fn namespace(member: &Member) -> Option<&str> {
    let target = &member.spec.target;
    (target.namespace.as_deref()).or(target.default_namespace.as_deref())
}

pub fn title(member: &Member) -> String {
    let parts = [
        member.cluster.context.as_deref(),
        namespace(member),
        Some(&member.spec.name),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("/")
}

/// `FILE:LINE: `, if that is known.
pub fn place(member: &Member) -> String {
    (member.declared.as_ref()).map_or(String::new(), |it| format!("{it}: "))
}

/// The members in their own order as far as that can be, each with the places of those that it needs.
pub fn arrange(members: Vec<Member>) -> Result<Vec<(Member, Vec<usize>)>> {
    let index = Index::of(&members)?;
    let needs = members.iter().map(|member| {
        let found = member
            .spec
            .depends_on
            .iter()
            .map(|it| index.find(it, member));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    });
    let needs = needs.collect::<Result<Vec<_>>>()?;
    let order = match sorted(&needs) {
        Ok(order) => order,
        Err(cycle) => {
            let titles = cycle
                .iter()
                .chain(cycle.first())
                .map(|it| title(&members[*it]));
            let titles = Vec::from_iter(titles).join(" needs ");
            bail!(
                "{}the apps form a cycle: {titles}",
                place(&members[cycle[0]])
            );
        }
    };
    let mut places = vec![0; members.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(place, old)| places[*old] = place);
    let mut all = Vec::from_iter(members.into_iter().zip(needs).zip(&places));
    all.sort_by_key(|it| *it.1);
    let moved = |((member, needs), _): ((_, Vec<usize>), _)| {
        (member, needs.iter().map(|it| places[*it]).collect())
    };
    Ok(all.into_iter().map(moved).collect())
}

struct Index<'a> {
    members: &'a [Member],
    by_id: HashMap<&'a str, usize>,
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn of(members: &'a [Member]) -> Result<Self> {
        let (mut by_id, mut by_name, mut by_identity) =
            (HashMap::new(), HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (at, member) in members.iter().enumerate() {
            let identity = (&member.cluster, namespace(member), &member.spec.name);
            if let Some(first) = by_id
                .insert(member.id.as_str(), at)
                .or(by_identity.insert(identity, at))
            {
                let also = members[first]
                    .declared
                    .as_ref()
                    .map(|it| format!(", also at {it}"));
                bail!(
                    "{}the stack has app {} twice{}",
                    place(member),
                    title(member),
                    also.unwrap_or_default()
                );
            }
            by_name
                .entry(member.spec.name.as_str())
                .or_default()
                .push(at);
        }
        Ok(Self {
            members,
            by_id,
            by_name,
        })
    }

    /// A part that is left out is the dependent's own; failing that, any will do if only one app fits.
    fn find(&self, wanted: &str, own: &Member) -> Result<usize> {
        let mut parts = wanted.rsplitn(3, '/');
        let (name, in_namespace, in_context) =
            (parts.next().unwrap_or_default(), parts.next(), parts.next());
        let mut fitting = self.by_name.get(name).cloned().unwrap_or_default();
        let is_in = |at: &usize, context: Option<&str>, space: Option<&str>| {
            let it = &self.members[*at];
            (
                it.cluster.context.as_deref() == context,
                namespace(it) == space,
            )
        };
        fitting.retain(|it| {
            let (has_context, has_namespace) = is_in(it, in_context, in_namespace);
            (has_context || in_context.is_none()) && (has_namespace || in_namespace.is_none())
        });
        let near = |it: &&usize| is_in(it, own.cluster.context.as_deref(), namespace(own));
        let is_near = |it: &&usize| {
            (near(it).0 || in_context.is_some()) && (near(it).1 || in_namespace.is_some())
        };
        let by_id = self.by_id.get(wanted);
        // An id that is only a title says no more than the name does.
        let is_given = |it: &&usize| title(&self.members[**it]) != wanted;
        let found = (by_id.filter(is_given))
            .or(fitting.iter().find(is_near))
            .or(by_id);
        match (found, &fitting[..]) {
            (Some(found), _) | (None, [found]) => Ok(*found),
            (None, []) => bail!(
                "{}{} depends on `{wanted}`, which is not an app of the stack",
                place(own),
                title(own)
            ),
            (None, several) => bail!(
                "{}{} depends on `{wanted}`, which could be {}",
                place(own),
                title(own),
                Vec::from_iter(several.iter().map(|it| title(&self.members[*it]))).join(" or ")
            ),
        }
    }
}

/// Or else one cycle.
pub fn sorted(needs: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut open = Vec::from_iter(needs.iter().map(Vec::len));
    let mut dependents = vec![Vec::new(); needs.len()];
    for (at, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|it| dependents[*it].push(at));
    }
    let mut free = BinaryHeap::from_iter((0..needs.len()).filter(|it| open[*it] == 0).map(Reverse));
    let mut order = Vec::new();
    while let Some(Reverse(at)) = free.pop() {
        order.push(at);
        for dependent in &dependents[at] {
            open[*dependent] -= 1;
            free.extend((open[*dependent] == 0).then_some(Reverse(*dependent)));
        }
    }
    let (mut next, mut path) = (open.iter().position(|it| *it > 0), Vec::new());
    while let Some(at) = next {
        if let Some(start) = path.iter().position(|it| *it == at) {
            return Err(path.split_off(start));
        }
        path.push(at);
        next = needs[at].iter().copied().find(|it| open[*it] > 0);
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each app is `TITLE` or `TITLE<NEED,NEED`.
    fn arranged(apps: &str) -> String {
        let member = |text: &str| {
            let (id, needs) = text.split_once('<').unwrap_or((text, ""));
            let (mut member, mut parts) = (Member::default(), id.rsplitn(3, '/').map(String::from));
            (member.id, member.spec.name) = (id.into(), parts.next().unwrap());
            (member.spec.target.namespace, member.cluster.context) = (parts.next(), parts.next());
            member.spec.depends_on = needs.split_terminator(',').map(Into::into).collect();
            member
        };
        match arrange(apps.split(' ').map(member).collect()) {
            Ok(all) => Vec::from_iter(all.iter().map(|(it, needs)| format!("{}{needs:?}", it.id)))
                .join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_dependency_is_the_nearest_app_that_fits() {
        let cases = [
            ("no order", "b a", "b[] a[]"),
            ("a need comes first", "b<a a", "a[] b[0]"),
            (
                "its own namespace",
                "x/db y/db y/web<db",
                "x/db[] y/db[] y/web[1]",
            ),
            (
                "its own before none",
                "db y/db y/web<db",
                "db[] y/db[] y/web[1]",
            ),
            ("the only one", "x/db y/web<db", "x/db[] y/web[0]"),
            (
                "another cluster",
                "a/b/x/db c/x/db c/x/web<a/b/x/db",
                "a/b/x/db[] c/x/db[] c/x/web[0]",
            ),
            (
                "ambiguous",
                "x/db y/db z/web<db",
                "z/web depends on `db`, which could be x/db or y/db",
            ),
            (
                "unknown",
                "x/db web<y/db",
                "web depends on `y/db`, which is not an app of the stack",
            ),
            (
                "a cycle",
                "c<a a<b b<a",
                "the apps form a cycle: a needs b needs a",
            ),
            ("itself", "a<a", "the apps form a cycle: a needs a"),
            ("twice", "x/a x/a", "the stack has app x/a twice"),
        ];
        for (name, apps, want) in cases {
            assert_eq!(arranged(apps), want, "{name}");
        }
    }

    #[test]
    fn any_graph_gives_a_right_order_or_a_real_cycle() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut some = || Vec::from_iter((0..8).filter(|_| random.u8(..10) == 0));
            let needs = Vec::from_iter((0..8).map(|_| some()));
            match sorted(&needs) {
                Ok(order) => {
                    assert_eq!(order.len(), 8, "{seed}");
                    for (place, at) in order.iter().enumerate() {
                        assert!(
                            needs[*at].iter().all(|it| order[..place].contains(it)),
                            "{seed}"
                        );
                    }
                }
                Err(cycle) => {
                    for (at, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                        assert!(needs[*at].contains(next), "{seed}");
                    }
                }
            }
        }
    }
}
