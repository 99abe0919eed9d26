"""The engine's settings."""

from pydantic import BaseModel, Field

MIB = 1 << 20


class EngineSettings(BaseModel):
    db: str = Field(".consigne/consigne.db", description="A SQLite file or a PostgreSQL URL.")
    db_listen: str | None = Field(None, description="A direct PostgreSQL URL for LISTEN, if `db` is a pooler's.")
    lease_seconds: float = Field(30, gt=0, description="How long an attempt outlives its last heartbeat.")
    heartbeat_seconds: float | None = Field(None, gt=0, description="Default: a sixth of the lease.")
    tool_timeout_seconds: float = Field(600, gt=0, description="For tools that set no timeout of their own.")
    grace_seconds: float = Field(30, ge=0, description="How long calls may go on after a cancel or a SIGTERM.")
    max_running_tasks: int = Field(256, gt=0, description="Tasks that one worker runs at once.")
    max_tool_threads: int = Field(256, gt=0, description="`def` tools running at once. One task gets a quarter.")
    max_suspended_runs: int = Field(256, ge=0, description="Waiting runs kept in memory to spare them a replay.")
    max_file_bytes: int = Field(256 * MIB, gt=0, description="One file, uploaded or written by an agent.")
    max_value_bytes: int = Field(16 * MIB, gt=0, description="A call's arguments or result, or any other value.")
    max_calls: int = Field(100_000, gt=0, le=4_000_000, description="Calls in one task.")
    max_tree_tasks: int = Field(10_000, gt=0, le=16_000_000, description="Tasks in one tree.")
    max_tree_depth: int = Field(16, gt=0, le=128, description="Levels of delegation below a root.")
    upload_seconds: float = Field(86_400, gt=0, description="How long an upload that no task uses is kept.")
    retention_days: float | None = Field(
        None, gt=0, description="Erase finished trees after this long. Default: never."
    )

    @property
    def heartbeat(self) -> float:
        return min(self.heartbeat_seconds or self.lease_seconds / 6, self.lease_seconds / 2)
