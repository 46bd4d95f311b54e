//! Pending files that are not where they were left, and `offsets resolve`.

use hogshead_engine::commit::repair::Stuck;
use hogshead_engine::commit::{Ledger, Verdict};
use hogshead_engine::store::Staged;
use hogshead_engine::store::paths::Paths;
use hogshead_engine::{Error, Result};

use crate::gate::Fault;
use crate::process::{BATCH, Process, next_offset, stop_message};
use crate::world::{Kind, World, for_each_call};

const LOST: Verdict = Verdict::Lost { remove_published: false };
const LOST_AND_REMOVE: Verdict = Verdict::Lost { remove_published: true };

async fn resolve(world: &World, process: &Process, verdict: Verdict) -> Result<()> {
    let mut stuck = Stuck::find(&process.stores, &world.pipeline, None).await?;
    assert_eq!(stuck.len(), 1, "{}", world.label);
    stuck.remove(0).resolve(verdict).await
}

async fn is_stuck(world: &World) -> bool {
    !Stuck::find(&world.stores, &world.pipeline, None).await.unwrap().is_empty()
}

async fn pending_files(world: &World) -> Vec<Staged> {
    world.row().await.pending.unwrap().commit.files.into_iter().map(|file| file.staged).collect()
}

/// Leaves the lane's second commit decided, with `published` of its two files visible and the other one lost.
async fn lose_a_pending_file(world: &World, published: usize) {
    let mut process = world.start().await;
    let mut ledger = process.own().await;
    process.commit(&mut ledger).await.unwrap();
    process.gate.arm(Fault::FreezeAtPublish, 0);
    tokio::select! {
        result = process.commit(&mut ledger) => panic!("{result:?}"),
        () = process.gate.struck.cancelled() => {}
    }
    let files = pending_files(world).await;
    assert_eq!(world.stores.storage.publish(&files[..published]).await.unwrap(), [""; 0]);
    world.stores.storage.abort(&files[1]).await.unwrap();
}

async fn assert_stops(world: &World) {
    let message = stop_message(world.start().await.claim().await);
    assert!(message.contains("hogshead offsets resolve FILE --pipeline data1 --lane 0"), "{message}");
}

/// A sealed staging folder vouches for what has left it. S3 may need a person to say so.
pub async fn a_reader_takes_files_after_each_crash(kind: Kind) {
    let begin = async |label| -> (World, Process, Ledger) {
        let world = World::new(kind, label).await;
        let mut process = world.start().await;
        let ledger = process.own().await;
        (world, process, ledger)
    };
    let (world, process, mut ledger) = begin("no crash".to_owned()).await;
    process.gate.take_count(Fault::Crash);
    process.commit(&mut ledger).await.unwrap();
    world.take_files().await;
    world.finish(2 * BATCH).await;

    let outcomes = for_each_call(process.gate.take_count(Fault::Crash), async |call| {
        let (world, process, mut ledger) = begin(format!("crash at call {call}")).await;
        process.gate.arm(Fault::Crash, call);
        let _ = process.commit(&mut ledger).await;
        let taken_while_pending = world.take_files().await > 0 && world.row().await.pending.is_some();
        let stuck = is_stuck(&world).await;
        if stuck {
            assert_stops(&world).await;
            resolve(&world, &world.start().await, Verdict::Published).await.unwrap();
            world.assert_exact(BATCH).await;
        }
        world.finish(2 * BATCH).await;
        (taken_while_pending, stuck)
    })
    .await;
    // On S3 this is the crash after the manifest was written.
    assert!(outcomes.contains(&(true, false)));
    assert_eq!(outcomes.contains(&(true, true)), kind.is_s3());
}

pub async fn lost_files_stop_the_lane_until_resolved(kind: Kind) {
    for published in 0..2 {
        let world = World::new(kind, format!("{published} published")).await;
        lose_a_pending_file(&world, published).await;
        let person = world.start().await;
        assert!(stop_message(resolve(&world, &person, LOST_AND_REMOVE).await).contains("is owned by"));

        let visible = world.visible().await;
        assert_stops(&world).await;
        assert_stops(&world).await;
        assert_eq!(world.visible().await, visible, "a stopped lane published a file");
        let stuck = Stuck::find(&world.stores, &world.pipeline, Some(0)).await.unwrap().remove(0);
        assert_eq!(stuck.missing, [pending_files(&world).await.remove(1).path]);
        assert_eq!(stuck.published.len(), published);

        // A verdict on a row that has changed since is void.
        assert_stops(&world).await;
        assert!(matches!(stuck.resolve(LOST_AND_REMOVE).await, Err(Error::Fenced)));
        if published > 0 {
            assert!(stop_message(resolve(&world, &person, LOST).await).contains("--remove-published"));
            assert_eq!(world.visible().await, visible);
        }
        resolve(&world, &person, Verdict::Lost { remove_published: published > 0 }).await.unwrap();
        assert_eq!(world.row().await.owner, None);
        world.assert_exact(BATCH).await;
        world.assert_tidy().await;
        world.finish(2 * BATCH).await;
    }
}

/// The backup is from just before a commit, so it has the folder's seal and none of that commit's files.
#[tokio::test]
async fn a_seal_from_a_backup_vouches_for_no_newer_file() {
    let world = World::new(Kind::Disk, "an older seal").await;
    let (mut process, storage) = (world.start().await, &world.stores.storage);
    let mut ledger = process.own().await;
    process.commit(&mut ledger).await.unwrap();
    let folder = Paths::new(&world.pipeline.name).staging(ledger.attempt());
    let mut backup = Vec::new();
    for name in storage.list(&folder).await.unwrap() {
        let path = format!("{folder}/{name}");
        backup.push((storage.read(&path).await.unwrap().unwrap(), path));
    }
    process.gate.arm(Fault::FreezeAtPublish, 0);
    tokio::select! {
        result = process.commit(&mut ledger) => panic!("{result:?}"),
        () = process.gate.struck.cancelled() => {}
    }
    storage.remove(&folder).await.unwrap();
    for (bytes, path) in backup {
        assert!(storage.create(&path, bytes).await.unwrap());
    }
    assert_stops(&world).await;
    resolve(&world, &world.start().await, LOST).await.unwrap();
    world.finish(2 * BATCH).await;
}

/// Once its verdict is in the row, the daemon finishes the job unaided.
pub async fn resolve_dies_at_each_write(kind: Kind) {
    let stuck_world = async |label| {
        let world = World::new(kind, label).await;
        lose_a_pending_file(&world, 1).await;
        // The owner has been silent by then, and a scratch file that the crash leaves is old by tomorrow.
        let person = world.start_in_hours(12).await;
        (world, person)
    };
    let (world, person) = stuck_world("no crash".to_owned()).await;
    resolve(&world, &person, LOST_AND_REMOVE).await.unwrap();

    let outcomes = for_each_call(person.gate.take_count(Fault::Crash), async |call| {
        let (world, person) = stuck_world(format!("resolve dies at call {call}")).await;
        person.gate.arm(Fault::Crash, call);
        let _ = resolve(&world, &person, LOST_AND_REMOVE).await;
        assert!(person.gate.struck.is_cancelled());
        let withdrawn = world.row().await.pending.map(|pending| pending.withdrawn);
        if withdrawn == Some(false) {
            resolve(&world, &world.start_tomorrow().await, LOST_AND_REMOVE).await.unwrap();
        }
        world.finish(2 * BATCH).await;
        withdrawn
    })
    .await;
    assert!([Some(false), Some(true), None].iter().all(|outcome| outcomes.contains(outcome)));
}

/// The twin is frozen just before it publishes, and wakes before each call of `resolve --lost`, or after the last.
pub async fn a_twin_cannot_publish_a_withdrawn_commit(kind: Kind) {
    let scenario = async |call: Option<usize>| {
        let world = World::new(kind, format!("twin wakes at call {call:?}")).await;
        let mut twin = world.start().await;
        let (mut ledger, twin_gate) = (twin.own().await, twin.gate.clone());
        twin_gate.arm(Fault::FreezeAtPublish, 0);
        let twin = tokio::spawn(async move { twin.commit(&mut ledger).await });
        twin_gate.struck.cancelled().await;
        world.stores.storage.abort(&pending_files(&world).await[1]).await.unwrap();
        assert_stops(&world).await;

        let person = world.start().await;
        let stuck = Stuck::find(&person.stores, &world.pipeline, None).await.unwrap().remove(0);
        person.gate.take_count(Fault::Freeze);
        call.inspect(|call| person.gate.arm(Fault::Freeze, *call));
        let wake = async {
            person.gate.struck.cancelled().await;
            twin_gate.thaw();
            assert!(matches!(twin.await.unwrap(), Err(Error::Fenced)), "{}", world.label);
            person.gate.thaw();
        };
        let resolving = async {
            let result = stuck.resolve(LOST).await;
            person.gate.struck.cancel();
            result
        };
        let (resolved, ()) = tokio::join!(resolving, wake);
        let slipped = resolved.is_err();
        if slipped {
            assert!(stop_message(resolved).contains("--lost --remove-published"), "{}", world.label);
            assert_stops(&world).await;
            assert!(stop_message(resolve(&world, &person, Verdict::Published).await).contains("being withdrawn"));
            resolve(&world, &person, LOST_AND_REMOVE).await.unwrap();
        }
        assert_eq!(next_offset(&world.row().await.progress), 0);
        world.finish(BATCH).await;
        (slipped, person.gate.take_count(Fault::Freeze))
    };
    let (slipped, calls) = scenario(None).await;
    assert!(!slipped);
    assert!(for_each_call(calls, |call| scenario(Some(call))).await.iter().any(|(slipped, _)| *slipped));
}
