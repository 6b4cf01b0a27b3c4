//! Says which app of the base is which of the head. No I/O.

use std::collections::HashMap;

use belay_spec::Member;

use crate::order;

/// The places of an app at the base and at the head.
pub type Pair = [Option<usize>; 2];

/// Those of the head in their order, and then those that only the base has.
pub fn of([base, head]: [&[&Member]; 2]) -> Vec<Pair> {
    let keys: [fn(&Member) -> String; 3] = [
        |it| format!("{:?}", (&it.id, order::title(it), &it.cluster)),
        |it| format!("{:?}", (order::title(it), &it.cluster)),
        // It has moved to another cluster.
        |it| format!("{:?}", (order::namespace(it), &it.spec.name)),
    ];
    let mut pairs = Vec::from_iter((0..head.len()).map(|it| [None, Some(it)]));
    let mut is_paired = vec![false; base.len()];
    for key in keys {
        let mut alike = HashMap::<String, [Vec<usize>; 2]>::new();
        for place in (0..base.len()).filter(|it| !is_paired[*it]) {
            alike.entry(key(base[place])).or_default()[0].push(place);
        }
        for place in (0..head.len()).filter(|it| pairs[*it][0].is_none()) {
            alike.entry(key(head[place])).or_default()[1].push(place);
        }
        for [before, after] in alike.into_values() {
            if let ([before], [after]) = (&before[..], &after[..]) {
                (pairs[*after][0], is_paired[*before]) = (Some(*before), true);
            }
        }
    }
    let removed = (0..base.len()).filter(|it| !is_paired[*it]);
    pairs.extend(removed.map(|it| [Some(it), None]));
    pairs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_app_is_the_same_in_another_cluster_unless_that_is_a_guess() {
        let members = |text: &str| {
            Vec::from_iter(text.split(' ').map(|it| {
                let (context, name) = it.split_once('/').unwrap();
                let member = json!({"spec": {"name": name}, "cluster": {"context": context}});
                serde_json::from_value::<Member>(member).unwrap()
            }))
        };
        for (name, base, head, want) in [
            ("a new order", "x/a x/b", "x/b x/a", "1>0 0>1"),
            ("renamed", "x/a", "x/b", ">0 0>"),
            ("moved", "x/a", "y/a", "0>0"),
            ("copied", "x/a", "y/a x/a", ">0 0>1"),
            ("moved to two", "x/a", "y/a z/a", ">0 >1 0>"),
        ] {
            let sides = [base, head].map(members);
            let [base, head] = sides.each_ref().map(Vec::from_iter);
            let shown = |it: Option<usize>| it.map(|it| it.to_string()).unwrap_or_default();
            let pairs = of([&base, &head]).into_iter();
            let got = Vec::from_iter(pairs.map(|it| it.map(shown).join(">")));
            assert_eq!(got.join(" "), want, "{name}");
        }
    }
}
