//! Looks at and changes the cluster behind belay's back. Objects are named `kind/name`, and are in
//! the test's namespace.

use serde_json::Value;

use super::process::Call;
use super::{Test, manifests};

impl Test {
    pub fn kubectl(&self, args: &[&str]) -> Call {
        let cache = self.cluster().dir().join("kubectl-cache");
        // Tests call it thousands of times, and collecting garbage is a sixth of its short life.
        let call = self.call("kubectl").env("GOGC", "off");
        call.env("KUBECACHEDIR", cache).args(args)
    }

    /// The object, with its `managedFields`.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        let Some(found) = self.find(object) else {
            panic!("{object} does not exist");
        };
        found
    }

    /// The object, unless it does not exist. Any other error fails the test.
    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        let get = self.kubectl(&["get", object, "-ojson", "--show-managed-fields"]);
        let run = get.arg("--ignore-not-found").run().succeeds();
        (!run.stdout.is_empty()).then(|| run.json())
    }

    #[track_caller]
    pub fn exists(&self, object: &str) -> bool {
        self.find(object).is_some()
    }

    /// The items of `kubectl get ARGS`, such as `["pods", "-l", "app=web"]`.
    #[track_caller]
    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        let run = self.kubectl(&["get", "-ojson"]).args(args).run().succeeds();
        let Value::Array(items) = run.json()["items"].take() else {
            panic!("not a list\n{run}");
        };
        items
    }

    /// Applies objects on the server's side, as the field manager `kubectl`.
    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"])
            .arg("--validate=false") // the server checks an apply anyway
            .stdin(manifests::yaml(objects))
            .run()
            .succeeds();
    }

    /// Edits an object by a JSON merge patch, as a person would.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.merge_patch(object, &patch).run().succeeds();
    }

    /// Merges into an object's status, as its controller would.
    #[track_caller]
    pub fn patch_status(&self, object: &str, status: Value) {
        let patch = self.merge_patch(object, &serde_json::json!({ "status": status }));
        patch.arg("--subresource=status").run().succeeds();
    }

    fn merge_patch(&self, object: &str, patch: &Value) -> Call {
        self.kubectl(&["patch", object, "--type=merge", "-p", &patch.to_string()])
    }
}
