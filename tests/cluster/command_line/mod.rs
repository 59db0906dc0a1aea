//! KubeFed's commands.
