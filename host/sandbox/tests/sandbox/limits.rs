//! Each limit holds against a component that sets out to break it.

use std::sync::Arc;
use std::time::Duration;

use belay_sandbox::Problem::{Exceeded, Trapped};
use belay_sandbox::*;

use crate::handmade;
use crate::support::{Tree, load, problem, request, told, tree};

const MIB: usize = 1 << 20;
const SHORT: Duration = Duration::from_millis(200);

/// Generous in time, so that a slow machine still meets the limit under test first.
fn small() -> Limits {
    Limits {
        memory_bytes: 100 * MIB,
        rule_time: Duration::from_secs(60),
        render_time: Duration::from_secs(60),
        host_call_bytes: MIB,
        ..Limits::default()
    }
}

fn render(limits: Limits, mode: &str, host: Arc<Tree>) -> Result<Rendered, PluginError> {
    let request = request(&[("mode", mode), ("path", "in/a.yaml")]);
    load(belay_test_plugins::templater(), limits)?.render(request, host, &mut Vec::new())
}

fn describe(items: &str, body: &str) -> Result<Description, PluginError> {
    load(&handmade::templater(items, body), small())?.describe()
}

#[test]
fn an_endless_loop_runs_out_of_time() {
    let mut limits = small();
    (limits.rule_time, limits.render_time) = (SHORT, 2 * SHORT);
    let rule = load(belay_test_plugins::rule(), limits).unwrap();
    let error = told(&rule, "loop").unwrap_err();
    let message = error.to_string();
    assert!(message.starts_with("plugin `tested` ("), "{message}");
    assert!(message.ends_with("exceeded its time limit of 200ms"));
    assert!(error.hint().is_some());

    let rendered = render(limits, "loop", tree());
    assert_eq!(problem(rendered), Exceeded(Limit::Time(2 * SHORT)));

    let at_start = handmade::templater("(func $spin (loop br 0)) (start $spin)", "");
    let described = load(&at_start, limits).unwrap().describe();
    assert_eq!(problem(described), Exceeded(Limit::Time(SHORT)));
}

#[test]
fn a_plugin_that_has_to_share_a_core_still_gets_all_of_its_time() {
    let mut limits = small();
    limits.rule_time = SHORT / 2;
    let plugin = load(&handmade::templater("", "(loop br 0)"), limits).unwrap();
    let spin = || {
        assert_eq!(problem(plugin.describe()), Exceeded(Limit::Time(SHORT / 2)));
        let mut used = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the pointer is to a live `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut used) };
        assert!(Duration::new(used.tv_sec as u64, used.tv_nsec as u32) >= SHORT / 2);
    };
    let threads = 4 * std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(spin))));
}

#[test]
fn a_plugin_that_sleeps_for_ever_runs_out_of_time_too() {
    let imports = r#"
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration"
            (func $timer (param i64) (result i32)))
        (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $wait (param i32)))"#;
    let body =
        "(local.set $i (call $timer (i64.const -1))) (loop (call $wait (local.get $i)) br 0)";
    let mut limits = small();
    limits.rule_time = SHORT;
    let plugin = load(&handmade::templater(imports, body), limits).unwrap();
    assert_eq!(problem(plugin.describe()), Exceeded(Limit::Time(SHORT)));
}

#[test]
fn plugins_run_in_a_small_address_space_and_are_not_blamed_for_its_end() {
    if std::env::var_os("UNDER_ULIMIT").is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut again = std::process::Command::new("sh");
        again.args([
            "-c",
            r#"ulimit -v 3000000; UNDER_ULIMIT=1 RAYON_NUM_THREADS=2 exec "$0" --exact "$1""#,
        ]);
        let run = again
            .arg(std::env::current_exe().unwrap())
            .arg(name)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&run.stdout);
        return assert!(said.contains("1 passed"), "{run:?}");
    }
    let mut limits = small();
    limits.memory_bytes = 4096 * MIB;
    let grow = |mebibytes: usize| {
        let body = format!(
            "(drop (memory.grow (i32.const {}))) (i32.store (i32.const {}) (i32.const 1))",
            mebibytes * 16,
            mebibytes * MIB
        );
        load(&handmade::templater("", &body), limits)?.describe()
    };
    grow(400).unwrap();
    assert_eq!(problem(grow(3500)), Problem::NoMemory);
}

#[test]
fn a_rule_that_broke_a_limit_still_judges_the_next_object() {
    let rule = load(belay_test_plugins::rule(), small()).unwrap();
    let eaten = told(&rule, "memory");
    assert_eq!(problem(eaten), Exceeded(Limit::Memory(100 * MIB)));
    assert_eq!(told(&rule, "ready").unwrap().unwrap().state, State::Ready);
}

#[test]
fn a_templater_is_stopped_at_each_limit() {
    let cases = [
        ("memory", Limit::Memory(100 * MIB)),
        ("huge", Limit::Output(64 * MIB)),
        ("log-flood", Limit::HostCallBytes(MIB)),
        ("read-flood", Limit::HostCallBytes(MIB)),
        ("random", Limit::HostCallBytes(MIB)),
    ];
    for (mode, limit) in cases {
        let rendered = render(small(), mode, tree()).map(drop);
        assert_eq!(problem(rendered), Exceeded(limit), "{mode}");
    }
}

#[test]
fn handmade_components_are_stopped_at_each_limit() {
    let memory = Limit::Memory(100 * MIB);
    // A thousand markers that all point at the same 64 KiB.
    let aliased =
        "(i32.store (i32.const 8) (i32.const 64)) (i32.store (i32.const 12) (i32.const 1000))
        (loop (i32.store offset=68 (local.get $i) (i32.const 65536))
            (local.set $i (i32.add (local.get $i) (i32.const 8)))
            (i32.store offset=56 (local.get $i) (i32.const 65536))
            (br_if 0 (i32.lt_u (local.get $i) (i32.const 8000))))";
    #[rustfmt::skip]
    let cases = [
        ("memories that fit one by one", "(memory 700) (memory 700) (memory 700)", "", memory),
        ("a refused growth ignored", "", "(drop (memory.grow (i32.const 2000)))", memory),
        ("a huge table", "(table 20000000 funcref)", "", memory),
        ("a growing table", "(table 0 funcref)",
         "(drop (table.grow (ref.null func) (i32.const 20000000)))", memory),
        ("endless recursion", "(func $f call $f)", "call $f", Limit::Stack(MIB)),
        ("output larger than its memory", "", aliased, Limit::Output(MIB)),
    ];
    for (name, items, body, limit) in cases {
        assert_eq!(problem(describe(items, body)), Exceeded(limit), "{name}");
    }
}

#[test]
fn other_misbehaviour_is_a_crash_with_its_cause() {
    let random = r#"(import "belay:plugin/random@1.0.0" "bytes" (func $f (param i32 i32)))"#;
    let timer = r#"(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration"
        (func $f (param i64) (result i32)))"#;
    #[rustfmt::skip]
    let cases = [
        ("a trap", "", "unreachable", "unreachable"),
        ("a wild read", "", "(drop (i32.load (i32.const -8)))", "memory"),
        ("empty memories", &"(memory 0)".repeat(50), "", "memory count"),
        ("a host call outside a render", random, "(call $f (i32.const 1) (i32.const 64))", "during a render"),
        ("a flood of handles", timer, "(loop (drop (call $f (i64.const 1))) br 0)", "table"),
    ];
    for (name, items, body, want) in cases {
        let got = problem(describe(items, body));
        let explained = matches!(&got, Trapped(cause) if cause.contains(want));
        assert!(explained, "{name}: {got:?}");
    }
}

#[test]
fn time_in_host_calls_has_a_limit_of_its_own() {
    let mut limits = small();
    limits.host_call_time = SHORT;
    let slow = Arc::new(Tree {
        read_delay: SHORT / 4,
        ..Tree::default()
    });
    let rendered = render(limits, "read-flood", slow);
    assert_eq!(problem(rendered), Exceeded(Limit::HostCallTime(SHORT)));
}

#[test]
fn a_long_log_is_cut_short_without_failing() {
    let mut limits = small();
    limits.host_call_bytes = 10 * MIB;
    let templater = load(belay_test_plugins::templater(), limits).unwrap();
    let mut log = Vec::new();
    (templater.render(request(&[("mode", "logs")]), tree(), &mut log)).unwrap();
    let (last, kept) = log.split_last().unwrap();
    assert_eq!(kept[0].message, "line 0");
    assert!(kept.iter().map(|line| line.message.len()).sum::<usize>() < limits.log_bytes);
    let dropped = 5_000 - kept.len();
    assert_eq!(last.message, format!("{dropped} log lines were dropped"));
}

#[test]
fn wasi_gives_random_bytes_a_stopped_clock_and_no_environment() {
    let imports = r#"
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration"
            (func $timer (param i64) (result i32)))
        (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $wait (param i32)))
        (import "wasi:clocks/wall-clock@0.2.0" "now" (func $now (param i32)))
        (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
        (import "wasi:cli/environment@0.2.0" "get-environment" (func $environment (param i32)))"#;
    let sleep_for_ever_then_look_around = "
        (call $wait (call $timer (i64.const -1)))
        (call $now (i32.const 64))
        (if (i64.ne (i64.load (i32.const 64)) (i64.const 0)) (then unreachable))
        (if (i64.eq (call $random) (call $random)) (then unreachable))
        (call $environment (i32.const 64))
        (if (i32.load (i32.const 68)) (then unreachable))";
    let description = describe(imports, sleep_for_ever_then_look_around).unwrap();
    assert!(description.templater.is_some());
}

#[test]
fn a_call_finds_nothing_that_the_one_before_left_in_memory() {
    let body = "(drop (memory.grow (i32.const 1)))
        (if (i32.or (i32.load (i32.const 512)) (i32.load (i32.const 131072))) (then unreachable))
        (i32.store (i32.const 512) (i32.const 1))
        (i32.store (i32.const 131072) (i32.const 1))";
    let plugin = load(&handmade::templater("", body), Limits::default()).unwrap();
    for _ in 0..3 {
        plugin.describe().unwrap();
    }
}
