//! Keeps a command from reading the memory and the environment of the server and of the supervisors.

#[cfg(target_os = "linux")]
pub use linux::hide_process_environment;
#[cfg(target_os = "linux")]
pub(crate) use linux::spawn_unprivileged;
#[cfg(not(target_os = "linux"))]
pub use other::hide_process_environment;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::spawn_unprivileged;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    use rustix::process::{DumpableBehavior, Gid, Uid, geteuid, set_dumpable_behavior};
    use rustix::thread::{
        CapabilitySet, capabilities, capability_is_in_bounding_set, remove_capability_from_bounding_set,
        set_capabilities, set_thread_gid, set_thread_groups, set_thread_uid,
    };

    use crate::user::User;

    /// Each of these permits reading the environment of a process that is not dumpable.
    const INSPECTION_CAPABILITIES: [CapabilitySet; 3] =
        [CapabilitySet::SYS_PTRACE, CapabilitySet::PERFMON, CapabilitySet::SYS_ADMIN];

    /// Denies other processes of the same user `ptrace` and `/proc/PID/environ`. It also disables core dumps.
    pub fn hide_process_environment() -> io::Result<()> {
        Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
    }

    /// Spawns `command` as `user`, who must be able to reach `checkout`, or else as the current user.
    pub(crate) fn spawn_unprivileged(
        command: &mut Command,
        user: Option<&User>,
        checkout: Option<&Path>,
    ) -> io::Result<Child> {
        let Some(user) = user else {
            drop_inspection_capabilities().map_err(|error| describe_error("cannot drop capabilities", error))?;
            return command.spawn();
        };
        // `CommandExt::groups` is unstable. Linux keeps credentials for each thread, and a child inherits its thread's.
        let spawn_as_user = || {
            switch_thread_user(user)
                .map_err(|error| describe_error(&format!("cannot switch to the `user` {:?}", user.name), error))?;
            if let Some(checkout) = checkout {
                let context = format!("the `user` {:?} cannot enter a parent of the data directory", user.name);
                checkout.metadata().map_err(|error| describe_error(&context, error))?;
            }
            command.spawn()
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, spawn_as_user)?.join().expect("spawning does not panic")
        })
    }

    fn switch_thread_user(user: &User) -> io::Result<()> {
        set_thread_groups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        set_thread_gid(Gid::from_raw(user.gid))?;
        Ok(set_thread_uid(Uid::from_raw(user.uid))?)
    }

    /// Affects only the programs that this thread executes.
    fn drop_inspection_capabilities() -> io::Result<()> {
        let mut sets = capabilities(None)?;
        let inherited = sets.inheritable;
        for capability in INSPECTION_CAPABILITIES {
            sets.inheritable.remove(capability);
            // The query fails if the kernel predates the capability.
            if geteuid().is_root() && capability_is_in_bounding_set(capability) == Ok(true) {
                remove_capability_from_bounding_set(capability)?;
            }
        }
        if sets.inheritable != inherited {
            set_capabilities(None, sets)?;
        }
        Ok(())
    }

    fn describe_error(context: &str, error: io::Error) -> io::Error {
        io::Error::other(format!("{context}: {error}"))
    }
}

/// Other systems have no `/proc/PID/environ`, and do not support `user`.
#[cfg(not(target_os = "linux"))]
mod other {
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    use crate::user::User;

    pub fn hide_process_environment() -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn spawn_unprivileged(command: &mut Command, _: Option<&User>, _: Option<&Path>) -> io::Result<Child> {
        command.spawn()
    }
}
