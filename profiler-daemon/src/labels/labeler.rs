//! Adds what only Kubernetes knows to the labels that a cgroup path gives.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::model::{Labels, ProcessInfo, label};

/// Shared between the thread that names samples and whoever learns of pods.
#[derive(Debug, Default)]
pub struct Labeler {
    by_pod_uid: RwLock<HashMap<String, Labels>>,
}

impl Labeler {
    /// Returns the process with all its labels, or `None` if it is excluded from profiles.
    pub fn enrich(&self, process: &Arc<ProcessInfo>) -> Option<Arc<ProcessInfo>> {
        let pods = self.by_pod_uid.read();
        let Some(labels) = process.labels.get(label::POD_UID).and_then(|uid| pods.get(uid)) else {
            return Some(Arc::clone(process));
        };
        let mut process = ProcessInfo::clone(process);
        process.labels.extend(labels.clone());
        Some(Arc::new(process))
    }
}
