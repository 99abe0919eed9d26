-- Generated from 0001_initial.py, whose digest is 90e0ee75a4f496a2.
CREATE TABLE "consigne_acceptance" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "new_task_id" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_agent" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "name" TEXT COLLATE "C" NOT NULL,
    "description" TEXT COLLATE "C",
    "input_schema" TEXT COLLATE "C",
    "resumable" BOOL NOT NULL,
    "amendable" BOOL NOT NULL,
    "concurrency" BIGINT,
    "running" BIGINT NOT NULL
);
CREATE TABLE "consigne_amendment" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "revision" BIGINT NOT NULL,
    "text" TEXT COLLATE "C" NOT NULL,
    "file_ids" TEXT COLLATE "C" NOT NULL,
    "author" TEXT COLLATE "C" NOT NULL,
    "created_at" BIGINT NOT NULL,
    "applied_at" BIGINT,
    "wakes" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_am_task_id_9e090d" ON "consigne_amendment" ("task_id", "id");
CREATE TABLE "consigne_attempt" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "number" BIGINT NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "worker" TEXT COLLATE "C" NOT NULL,
    "started_at" BIGINT NOT NULL,
    "heartbeat_at" BIGINT NOT NULL,
    "lease_expires_at" BIGINT,
    "ended_at" BIGINT,
    "abandoned_at" BIGINT,
    "error" TEXT COLLATE "C",
    "metered_at" BIGINT NOT NULL,
    "recorded" BOOL NOT NULL,
    "capped" BOOL NOT NULL,
    "running_in" TEXT COLLATE "C"
);
CREATE TABLE "consigne_blob" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "owner" TEXT COLLATE "C",
    "size" BIGINT NOT NULL,
    "sha256" TEXT COLLATE "C",
    "media_type" TEXT COLLATE "C",
    "files" BIGINT NOT NULL,
    "expires_at" BIGINT
);
CREATE INDEX "idx_consigne_bl_expires_6df829" ON "consigne_blob" ("expires_at") WHERE "expires_at" IS NOT NULL;
CREATE TABLE "consigne_chunk" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "content" BYTEA NOT NULL
);
CREATE TABLE "consigne_clearance" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_delivery" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "file_id" TEXT COLLATE "C" NOT NULL,
    "destination" TEXT COLLATE "C" NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "receipt" TEXT COLLATE "C",
    "error" TEXT COLLATE "C",
    "call_id" TEXT COLLATE "C",
    "requests" BIGINT NOT NULL,
    "due" TEXT COLLATE "C",
    "lease_expires_at" BIGINT,
    "unsettled_in" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_de_file_id_9eecbd" ON "consigne_delivery" ("file_id", "id");
CREATE INDEX "idx_consigne_de_due_fb0773" ON "consigne_delivery" ("due", "id") WHERE "due" IS NOT NULL;
CREATE INDEX "idx_consigne_de_lease_e_b14493" ON "consigne_delivery" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_de_unsettl_d0994a" ON "consigne_delivery" ("unsettled_in") WHERE "unsettled_in" IS NOT NULL;
CREATE TABLE "consigne_entry" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "slot" TEXT COLLATE "C" NOT NULL,
    "turn" BIGINT,
    "superseded" BOOL NOT NULL,
    "kind" TEXT COLLATE "C" NOT NULL,
    "name" TEXT COLLATE "C" NOT NULL,
    "effect" TEXT COLLATE "C" NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "arguments" TEXT COLLATE "C",
    "result" TEXT COLLATE "C",
    "result_schema" TEXT COLLATE "C",
    "error" TEXT COLLATE "C",
    "raised" TEXT COLLATE "C",
    "retry_after" DOUBLE PRECISION,
    "key" TEXT COLLATE "C",
    "subject_id" TEXT COLLATE "C",
    "tries" BIGINT NOT NULL,
    "attempt" BIGINT NOT NULL,
    "started_at" BIGINT NOT NULL,
    "ended_at" BIGINT,
    "returned" BOOL NOT NULL,
    "escaped" BOOL NOT NULL,
    "set_aside" BOOL NOT NULL,
    "verification" TEXT COLLATE "C",
    "running_in" TEXT COLLATE "C",
    "doubted_in" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_en_task_id_b4a072" ON "consigne_entry" ("task_id", "id");
CREATE INDEX "idx_consigne_en_running_8a393d" ON "consigne_entry" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_en_doubted_0a5ee5" ON "consigne_entry" ("doubted_in") WHERE "doubted_in" IS NOT NULL;
CREATE TABLE "consigne_event" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "path" TEXT COLLATE "C" NOT NULL,
    "kind" TEXT COLLATE "C" NOT NULL,
    "at" BIGINT NOT NULL,
    "subject_id" TEXT COLLATE "C",
    "series" TEXT COLLATE "C",
    "mark" TEXT COLLATE "C",
    "text" TEXT COLLATE "C",
    "fraction" DOUBLE PRECISION,
    "number" BIGINT,
    "done" BOOL NOT NULL,
    "state" TEXT COLLATE "C",
    "by" TEXT COLLATE "C",
    "usage" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_ev_series_942603" ON "consigne_event" ("series", "id") WHERE "series" IS NOT NULL;
CREATE TABLE "consigne_file" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "tree_id" TEXT COLLATE "C",
    "task_id" TEXT COLLATE "C" NOT NULL,
    "path" TEXT COLLATE "C" NOT NULL,
    "owner" TEXT COLLATE "C" NOT NULL,
    "name" TEXT COLLATE "C" NOT NULL,
    "version" BIGINT NOT NULL,
    "role" TEXT COLLATE "C" NOT NULL,
    "media_type" TEXT COLLATE "C" NOT NULL,
    "size" BIGINT NOT NULL,
    "sha256" TEXT COLLATE "C" NOT NULL,
    "blob_id" TEXT COLLATE "C" NOT NULL,
    "derived_from" TEXT COLLATE "C" NOT NULL,
    "created_at" BIGINT NOT NULL,
    "latest_of" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_fi_tree_id_c7785b" ON "consigne_file" ("tree_id", "id");
CREATE INDEX "idx_consigne_fi_task_id_8e671e" ON "consigne_file" ("task_id", "id");
CREATE INDEX "idx_consigne_fi_latest__baf402" ON "consigne_file" ("latest_of") WHERE "latest_of" IS NOT NULL;
CREATE TABLE "consigne_goal" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "limits" TEXT COLLATE "C",
    "recorded" TEXT COLLATE "C" NOT NULL,
    "reserved" TEXT COLLATE "C" NOT NULL,
    "owner" TEXT COLLATE "C" NOT NULL,
    "agent" TEXT COLLATE "C" NOT NULL,
    "objective" TEXT COLLATE "C" NOT NULL,
    "input" TEXT COLLATE "C",
    "contract" TEXT COLLATE "C" NOT NULL,
    "cron" TEXT COLLATE "C",
    "timezone" TEXT COLLATE "C" NOT NULL,
    "every_seconds" DOUBLE PRECISION,
    "max_cycles" BIGINT,
    "shares_budget" BOOL NOT NULL,
    "created_at" BIGINT NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "next_cycle_at" BIGINT,
    "due_at" BIGINT,
    "cycles" BIGINT NOT NULL,
    "failures" BIGINT NOT NULL,
    "cycle_id" TEXT COLLATE "C",
    "ended_at" BIGINT,
    "previous_outcome" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_go_owner_4e90d4" ON "consigne_goal" ("owner", "id");
CREATE INDEX "idx_consigne_go_due_at_3bdd3f" ON "consigne_goal" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE TABLE "consigne_idempotency_key" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "input_digest" TEXT COLLATE "C" NOT NULL,
    "result_id" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_late_reply" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "author" TEXT COLLATE "C" NOT NULL,
    "content" TEXT COLLATE "C",
    "at" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_la_task_id_99a162" ON "consigne_late_reply" ("task_id", "id");
CREATE TABLE "consigne_notification" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "wait_id" TEXT COLLATE "C",
    "body" TEXT COLLATE "C" NOT NULL,
    "created_at" BIGINT NOT NULL,
    "tries" BIGINT NOT NULL,
    "due_at" BIGINT
);
CREATE INDEX "idx_consigne_no_due_at_5e9a93" ON "consigne_notification" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE TABLE "consigne_origin" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "request" TEXT COLLATE "C" NOT NULL,
    "context" TEXT COLLATE "C",
    "input" TEXT COLLATE "C",
    "channel" TEXT COLLATE "C",
    "messages" TEXT COLLATE "C",
    "file_ids" TEXT COLLATE "C",
    "previous_outcome" TEXT COLLATE "C",
    "search" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_output" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "first_event_id" TEXT COLLATE "C" NOT NULL,
    "run" BIGINT NOT NULL,
    "writer" TEXT COLLATE "C" NOT NULL
);
CREATE INDEX "idx_consigne_ou_task_id_f69002" ON "consigne_output" ("task_id", "first_event_id");
CREATE TABLE "consigne_phase" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "slot" TEXT COLLATE "C" NOT NULL,
    "turn" BIGINT,
    "superseded" BOOL NOT NULL,
    "unspent" TEXT COLLATE "C" NOT NULL,
    "held" TEXT COLLATE "C" NOT NULL,
    "held_in" TEXT COLLATE "C",
    "ended" BOOL NOT NULL
);
CREATE INDEX "idx_consigne_ph_task_id_ab8e2b" ON "consigne_phase" ("task_id", "id");
CREATE INDEX "idx_consigne_ph_held_in_d54ec2" ON "consigne_phase" ("held_in") WHERE "held_in" IS NOT NULL;
CREATE TABLE "consigne_plan" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "version" BIGINT NOT NULL,
    "steps" TEXT COLLATE "C" NOT NULL,
    "author" TEXT COLLATE "C" NOT NULL,
    "reason" TEXT COLLATE "C"
);
CREATE TABLE "consigne_process" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "agents" TEXT COLLATE "C" NOT NULL,
    "online_until" BIGINT NOT NULL,
    "commits" BIGINT NOT NULL
);
CREATE TABLE "consigne_secret" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "value" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_signal" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "payload" TEXT COLLATE "C",
    "by" TEXT COLLATE "C" NOT NULL,
    "queued_for" TEXT COLLATE "C"
);
CREATE INDEX "idx_consigne_si_queued__2bb763" ON "consigne_signal" ("queued_for", "id") WHERE "queued_for" IS NOT NULL;
CREATE TABLE "consigne_task" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "root_id" TEXT COLLATE "C" NOT NULL,
    "parent_id" TEXT COLLATE "C",
    "path" TEXT COLLATE "C" NOT NULL,
    "place" TEXT COLLATE "C" NOT NULL,
    "owner" TEXT COLLATE "C" NOT NULL,
    "agent" TEXT COLLATE "C" NOT NULL,
    "title" TEXT COLLATE "C" NOT NULL,
    "contribution" TEXT COLLATE "C",
    "conversation_id" TEXT COLLATE "C",
    "contract" TEXT COLLATE "C" NOT NULL,
    "priority" BIGINT NOT NULL,
    "goal_id" TEXT COLLATE "C",
    "cycle" BIGINT,
    "replaces_id" TEXT COLLATE "C",
    "created_at" BIGINT NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "changed_at" BIGINT NOT NULL,
    "finished_at" BIGINT,
    "queue" TEXT COLLATE "C",
    "rank" TEXT COLLATE "C",
    "ready" BOOL NOT NULL,
    "wakes" BIGINT NOT NULL,
    "open_waits" BIGINT NOT NULL,
    "holds" BIGINT NOT NULL,
    "live_children" BIGINT NOT NULL,
    "revision" BIGINT NOT NULL,
    "applied_revision" BIGINT NOT NULL,
    "retries" BIGINT NOT NULL,
    "plan_version" BIGINT NOT NULL,
    "signals" BIGINT NOT NULL,
    "sends" BIGINT NOT NULL,
    "late_replies" BIGINT NOT NULL,
    "attempts" BIGINT NOT NULL,
    "attempt_id" TEXT COLLATE "C",
    "crashes" BIGINT NOT NULL,
    "unproven" BOOL NOT NULL,
    "pauses" TEXT COLLATE "C",
    "paused_at" BIGINT,
    "stop" TEXT COLLATE "C",
    "stopped_by" TEXT COLLATE "C",
    "stop_reason" TEXT COLLATE "C",
    "collateral" BOOL NOT NULL,
    "stop_proof" TEXT COLLATE "C",
    "replaced_by_id" TEXT COLLATE "C",
    "outcome" TEXT COLLATE "C",
    "failure" TEXT COLLATE "C"
);
CREATE TABLE "consigne_token" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "secret_hash" TEXT COLLATE "C" NOT NULL,
    "subject" TEXT COLLATE "C" NOT NULL,
    "role" TEXT COLLATE "C" NOT NULL,
    "task_id" TEXT COLLATE "C",
    "task_path" TEXT COLLATE "C" NOT NULL,
    "issuer_ids" TEXT COLLATE "C" NOT NULL,
    "created_at" BIGINT NOT NULL,
    "expires_at" BIGINT,
    "revoked_at" BIGINT,
    "revoked_by" TEXT COLLATE "C"
);
CREATE TABLE "consigne_tombstone" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "owner" TEXT COLLATE "C" NOT NULL,
    "path" TEXT COLLATE "C" NOT NULL,
    "changed_at" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_to_changed_e9b85b" ON "consigne_tombstone" ("changed_at");
CREATE TABLE "consigne_transport" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "name" TEXT COLLATE "C" NOT NULL,
    "recipients" TEXT COLLATE "C" NOT NULL,
    "needs_recipient" BOOL NOT NULL
);
CREATE TABLE "consigne_tree" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "limits" TEXT COLLATE "C",
    "recorded" TEXT COLLATE "C" NOT NULL,
    "reserved" TEXT COLLATE "C" NOT NULL,
    "version" BIGINT NOT NULL,
    "events" BIGINT NOT NULL,
    "tasks" BIGINT NOT NULL,
    "files" BIGINT NOT NULL,
    "pending_deliveries" BIGINT NOT NULL,
    "goal_id" TEXT COLLATE "C",
    "shares_budget" BOOL NOT NULL,
    "least_needed" TEXT COLLATE "C",
    "heir_id" TEXT COLLATE "C",
    "restored_at" BIGINT
);
CREATE TABLE "consigne_wait" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "task_id" TEXT COLLATE "C" NOT NULL,
    "slot" TEXT COLLATE "C" NOT NULL,
    "turn" BIGINT,
    "superseded" BOOL NOT NULL,
    "kind" TEXT COLLATE "C" NOT NULL,
    "state" TEXT COLLATE "C" NOT NULL,
    "owner" TEXT COLLATE "C" NOT NULL,
    "path" TEXT COLLATE "C" NOT NULL,
    "task_title" TEXT COLLATE "C" NOT NULL,
    "reason" TEXT COLLATE "C" NOT NULL,
    "resumes_when" TEXT COLLATE "C" NOT NULL,
    "since" BIGINT NOT NULL,
    "until" BIGINT,
    "changed_at" BIGINT NOT NULL,
    "closed_at" BIGINT,
    "closed_by" TEXT COLLATE "C",
    "wake" BIGINT,
    "holds" BOOL NOT NULL,
    "subject_id" TEXT COLLATE "C",
    "name" TEXT COLLATE "C",
    "question" TEXT COLLATE "C",
    "addressee" TEXT COLLATE "C",
    "answer_schema" TEXT COLLATE "C",
    "approval" TEXT COLLATE "C",
    "needed" TEXT COLLATE "C",
    "answer" TEXT COLLATE "C",
    "note" TEXT COLLATE "C",
    "open_in" TEXT COLLATE "C",
    "open_for" TEXT COLLATE "C",
    "place" TEXT COLLATE "C",
    "due_at" BIGINT
);
ALTER TABLE "consigne_attempt" ADD CONSTRAINT "consigne_attempt_lease" CHECK ((state = 'RUNNING') = (lease_expires_at IS NOT NULL));
CREATE INDEX "idx_consigne_at_task_id_2db1cf" ON "consigne_attempt" ("task_id", "id");
CREATE INDEX "idx_consigne_at_lease_e_8a1148" ON "consigne_attempt" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_at_running_81b2c3" ON "consigne_attempt" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_at_abandon_0a2654" ON "consigne_attempt" ("abandoned_at") WHERE "abandoned_at" IS NOT NULL;
ALTER TABLE "consigne_task" ADD CONSTRAINT "consigne_task_state" CHECK ((state = 'COMPLETED') = (outcome IS NOT NULL) AND (state = 'QUEUED') = (queue IS NOT NULL) AND (finished_at IS NULL OR attempt_id IS NULL AND live_children = 0) AND open_waits >= 0);
CREATE INDEX "idx_consigne_ta_place_1202e4" ON "consigne_task" ("place");
CREATE INDEX "idx_consigne_ta_owner_b840fd" ON "consigne_task" ("owner", "place");
CREATE INDEX "idx_consigne_ta_state_e9d0ea" ON "consigne_task" ("state", "place");
CREATE INDEX "idx_consigne_ta_agent_4359b2" ON "consigne_task" ("agent", "place");
CREATE INDEX "idx_consigne_ta_changed_a3d8ab" ON "consigne_task" ("changed_at");
CREATE INDEX "idx_consigne_ta_parent__5f7025" ON "consigne_task" ("parent_id", "id") WHERE "parent_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_queue_92f19f" ON "consigne_task" ("queue", "rank") WHERE "queue" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_convers_46df3e" ON "consigne_task" ("conversation_id", "place") WHERE "conversation_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_goal_id_08b228" ON "consigne_task" ("goal_id", "place") WHERE "goal_id" IS NOT NULL;
ALTER TABLE "consigne_wait" ADD CONSTRAINT "consigne_wait_state" CHECK ((state = 'OPEN') = (open_in IS NOT NULL) AND (state = 'OPEN') = (closed_at IS NULL));
CREATE INDEX "idx_consigne_wa_task_id_4bc8eb" ON "consigne_wait" ("task_id", "wake");
CREATE INDEX "idx_consigne_wa_changed_af352f" ON "consigne_wait" ("changed_at");
CREATE INDEX "idx_consigne_wa_owner_a5119e" ON "consigne_wait" ("owner", "place");
CREATE INDEX "idx_consigne_wa_kind_93584e" ON "consigne_wait" ("kind", "place");
CREATE INDEX "idx_consigne_wa_address_c28f6e" ON "consigne_wait" ("addressee", "place") WHERE "addressee" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_place_4c7efb" ON "consigne_wait" ("place") WHERE "place" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_in_5c6826" ON "consigne_wait" ("open_in") WHERE "open_in" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_fo_f1e7e9" ON "consigne_wait" ("open_for", "place") WHERE "open_for" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_due_at_0a8e4c" ON "consigne_wait" ("due_at") WHERE "due_at" IS NOT NULL;
