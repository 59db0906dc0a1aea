//! KubeFed's commands.

mod types;
