//! Facts that are gathered once for several proofs.

use std::any::Any;

use tokio::sync::Mutex;

/// The facts, and the proofs that have had them.
type Kept = (Box<dyn Any>, Vec<&'static str>);

#[derive(Default)]
pub(crate) struct SharedFacts(Mutex<Option<Kept>>);

impl SharedFacts {
    /// The latest facts. They are gathered anew for a proof that has had those, as it is being tried again.
    pub async fn for_reader<T: Clone + 'static>(
        &self,
        proof: &'static str,
        gather: impl Future<Output = T>,
    ) -> T {
        let mut kept = self.0.lock().await;
        if let Some((facts, readers)) = &mut *kept
            && !readers.contains(&proof)
            && let Some(facts) = facts.downcast_ref::<T>()
        {
            readers.push(proof);
            return facts.clone();
        }
        let facts = Box::pin(gather).await;
        *kept = Some((Box::new(facts.clone()), vec![proof]));
        facts
    }
}
