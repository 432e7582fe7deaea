//! Threads that spin between jobs. A forward pass is hundreds of jobs of a few microseconds
//! each, which a pool that sleeps between them would spend in the scheduler.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

const SPINS_BEFORE_YIELDING: u32 = 2_000;
const SPINS_BEFORE_PARKING: u32 = 8_000;

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Shared {
    job: Mutex<Option<Job<'static>>>,
    jobs_posted: AtomicUsize,
    workers_in_job: AtomicUsize,
    closing: AtomicBool,
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// `threads` counts the caller's own.
    pub fn new(threads: usize) -> Self {
        let shared = Arc::new(Shared::default());
        let spawn = |_| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || shared.work())
        };
        let workers = (1..threads).map(spawn).collect();
        Self { shared, workers }
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Calls `task` on every item, in any order, and returns when all are done.
    pub fn each<T>(&self, items: impl Iterator<Item = T> + Send, task: impl Fn(T) + Sync) {
        if self.workers.is_empty() || matches!(items.size_hint().1, Some(0 | 1)) {
            return items.for_each(task);
        }
        let (items, panic) = (Mutex::new(items), Mutex::new(None));
        let next = || items.lock().unwrap().next();
        let job: Job = &|| {
            let drain = AssertUnwindSafe(|| std::iter::from_fn(next).for_each(&task));
            if let Err(payload) = catch_unwind(drain) {
                *panic.lock().unwrap() = Some(payload);
            }
        };
        // SAFETY: the job cannot unwind, and before its borrows end it is withdrawn and every
        // worker that took it has left it.
        let posted = unsafe { std::mem::transmute::<Job, Job<'static>>(job) };
        *self.shared.job.lock().unwrap() = Some(posted);
        self.wake_workers();
        job();
        *self.shared.job.lock().unwrap() = None;
        wait_until(|| self.shared.workers_in_job.load(SeqCst) == 0, thread::yield_now);
        if let Some(payload) = panic.into_inner().unwrap() {
            resume_unwind(payload);
        }
    }

    fn wake_workers(&self) {
        self.shared.jobs_posted.fetch_add(1, SeqCst);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Shared {
    fn work(&self) {
        let mut jobs_seen = 0;
        loop {
            wait_until(|| self.jobs_posted.load(SeqCst) != jobs_seen, thread::park);
            jobs_seen = self.jobs_posted.load(SeqCst);
            if self.closing.load(SeqCst) {
                return;
            }
            let posted = self.job.lock().unwrap();
            if let Some(job) = *posted {
                // Counted under the lock, so the poster cannot withdraw the job in between.
                self.workers_in_job.fetch_add(1, SeqCst);
                drop(posted);
                job();
                self.workers_in_job.fetch_sub(1, SeqCst);
            }
        }
    }
}

fn wait_until(ready: impl Fn() -> bool, rest: fn()) {
    let mut spins = 0u32;
    while !ready() {
        spins = spins.saturating_add(1);
        match spins {
            ..SPINS_BEFORE_YIELDING => std::hint::spin_loop(),
            SPINS_BEFORE_YIELDING..SPINS_BEFORE_PARKING => thread::yield_now(),
            _ => rest(),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        self.wake_workers();
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}
