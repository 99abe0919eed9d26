-- Generated from 0001_initial.py, whose digest is 90e0ee75a4f496a2.
CREATE TABLE "consigne_acceptance" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "new_task_id" TEXT NOT NULL
);
CREATE TABLE "consigne_agent" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "name" TEXT NOT NULL,
    "description" TEXT,
    "input_schema" TEXT,
    "resumable" INT NOT NULL,
    "amendable" INT NOT NULL,
    "concurrency" BIGINT,
    "running" BIGINT NOT NULL
);
CREATE TABLE "consigne_amendment" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "revision" BIGINT NOT NULL,
    "text" TEXT NOT NULL,
    "file_ids" TEXT NOT NULL,
    "author" TEXT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "applied_at" BIGINT,
    "wakes" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_am_task_id_9e090d" ON "consigne_amendment" ("task_id", "id");
CREATE TABLE "consigne_attempt" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "number" BIGINT NOT NULL,
    "state" TEXT NOT NULL,
    "worker" TEXT NOT NULL,
    "started_at" BIGINT NOT NULL,
    "heartbeat_at" BIGINT NOT NULL,
    "lease_expires_at" BIGINT,
    "ended_at" BIGINT,
    "abandoned_at" BIGINT,
    "error" TEXT,
    "metered_at" BIGINT NOT NULL,
    "recorded" INT NOT NULL,
    "capped" INT NOT NULL,
    "running_in" TEXT
);
CREATE TABLE "consigne_blob" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "owner" TEXT,
    "size" BIGINT NOT NULL,
    "sha256" TEXT,
    "media_type" TEXT,
    "files" BIGINT NOT NULL,
    "expires_at" BIGINT
);
CREATE INDEX "idx_consigne_bl_expires_6df829" ON "consigne_blob" ("expires_at") WHERE "expires_at" IS NOT NULL;
CREATE TABLE "consigne_chunk" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "content" BLOB NOT NULL
);
CREATE TABLE "consigne_clearance" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL
);
CREATE TABLE "consigne_delivery" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "file_id" TEXT NOT NULL,
    "destination" TEXT NOT NULL,
    "state" TEXT NOT NULL,
    "receipt" TEXT,
    "error" TEXT,
    "call_id" TEXT,
    "requests" BIGINT NOT NULL,
    "due" TEXT,
    "lease_expires_at" BIGINT,
    "unsettled_in" TEXT
);
CREATE INDEX "idx_consigne_de_file_id_9eecbd" ON "consigne_delivery" ("file_id", "id");
CREATE INDEX "idx_consigne_de_due_fb0773" ON "consigne_delivery" ("due", "id") WHERE "due" IS NOT NULL;
CREATE INDEX "idx_consigne_de_lease_e_b14493" ON "consigne_delivery" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_de_unsettl_d0994a" ON "consigne_delivery" ("unsettled_in") WHERE "unsettled_in" IS NOT NULL;
CREATE TABLE "consigne_entry" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "slot" TEXT NOT NULL,
    "turn" BIGINT,
    "superseded" INT NOT NULL,
    "kind" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "effect" TEXT NOT NULL,
    "state" TEXT NOT NULL,
    "arguments" TEXT,
    "result" TEXT,
    "result_schema" TEXT,
    "error" TEXT,
    "raised" TEXT,
    "retry_after" REAL,
    "key" TEXT,
    "subject_id" TEXT,
    "tries" BIGINT NOT NULL,
    "attempt" BIGINT NOT NULL,
    "started_at" BIGINT NOT NULL,
    "ended_at" BIGINT,
    "returned" INT NOT NULL,
    "escaped" INT NOT NULL,
    "set_aside" INT NOT NULL,
    "verification" TEXT,
    "running_in" TEXT,
    "doubted_in" TEXT
);
CREATE INDEX "idx_consigne_en_task_id_b4a072" ON "consigne_entry" ("task_id", "id");
CREATE INDEX "idx_consigne_en_running_8a393d" ON "consigne_entry" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_en_doubted_0a5ee5" ON "consigne_entry" ("doubted_in") WHERE "doubted_in" IS NOT NULL;
CREATE TABLE "consigne_event" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "path" TEXT NOT NULL,
    "kind" TEXT NOT NULL,
    "at" BIGINT NOT NULL,
    "subject_id" TEXT,
    "series" TEXT,
    "mark" TEXT,
    "text" TEXT,
    "fraction" REAL,
    "number" BIGINT,
    "done" INT NOT NULL,
    "state" TEXT,
    "by" TEXT,
    "usage" TEXT
);
CREATE INDEX "idx_consigne_ev_series_942603" ON "consigne_event" ("series", "id") WHERE "series" IS NOT NULL;
CREATE TABLE "consigne_file" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "tree_id" TEXT,
    "task_id" TEXT NOT NULL,
    "path" TEXT NOT NULL,
    "owner" TEXT NOT NULL,
    "name" TEXT NOT NULL,
    "version" BIGINT NOT NULL,
    "role" TEXT NOT NULL,
    "media_type" TEXT NOT NULL,
    "size" BIGINT NOT NULL,
    "sha256" TEXT NOT NULL,
    "blob_id" TEXT NOT NULL,
    "derived_from" TEXT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "latest_of" TEXT
);
CREATE INDEX "idx_consigne_fi_tree_id_c7785b" ON "consigne_file" ("tree_id", "id");
CREATE INDEX "idx_consigne_fi_task_id_8e671e" ON "consigne_file" ("task_id", "id");
CREATE INDEX "idx_consigne_fi_latest__baf402" ON "consigne_file" ("latest_of") WHERE "latest_of" IS NOT NULL;
CREATE TABLE "consigne_goal" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "limits" TEXT,
    "recorded" TEXT NOT NULL,
    "reserved" TEXT NOT NULL,
    "owner" TEXT NOT NULL,
    "agent" TEXT NOT NULL,
    "objective" TEXT NOT NULL,
    "input" TEXT,
    "contract" TEXT NOT NULL,
    "cron" TEXT,
    "timezone" TEXT NOT NULL,
    "every_seconds" REAL,
    "max_cycles" BIGINT,
    "shares_budget" INT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "state" TEXT NOT NULL,
    "next_cycle_at" BIGINT,
    "due_at" BIGINT,
    "cycles" BIGINT NOT NULL,
    "failures" BIGINT NOT NULL,
    "cycle_id" TEXT,
    "ended_at" BIGINT,
    "previous_outcome" TEXT
);
CREATE INDEX "idx_consigne_go_owner_4e90d4" ON "consigne_goal" ("owner", "id");
CREATE INDEX "idx_consigne_go_due_at_3bdd3f" ON "consigne_goal" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE TABLE "consigne_idempotency_key" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "input_digest" TEXT NOT NULL,
    "result_id" TEXT NOT NULL
);
CREATE TABLE "consigne_late_reply" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "author" TEXT NOT NULL,
    "content" TEXT,
    "at" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_la_task_id_99a162" ON "consigne_late_reply" ("task_id", "id");
CREATE TABLE "consigne_notification" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "wait_id" TEXT,
    "body" TEXT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "tries" BIGINT NOT NULL,
    "due_at" BIGINT
);
CREATE INDEX "idx_consigne_no_due_at_5e9a93" ON "consigne_notification" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE TABLE "consigne_origin" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "request" TEXT NOT NULL,
    "context" TEXT,
    "input" TEXT,
    "channel" TEXT,
    "messages" TEXT,
    "file_ids" TEXT,
    "previous_outcome" TEXT,
    "search" TEXT NOT NULL
);
CREATE TABLE "consigne_output" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "first_event_id" TEXT NOT NULL,
    "run" BIGINT NOT NULL,
    "writer" TEXT NOT NULL
);
CREATE INDEX "idx_consigne_ou_task_id_f69002" ON "consigne_output" ("task_id", "first_event_id");
CREATE TABLE "consigne_phase" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "slot" TEXT NOT NULL,
    "turn" BIGINT,
    "superseded" INT NOT NULL,
    "unspent" TEXT NOT NULL,
    "held" TEXT NOT NULL,
    "held_in" TEXT,
    "ended" INT NOT NULL
);
CREATE INDEX "idx_consigne_ph_task_id_ab8e2b" ON "consigne_phase" ("task_id", "id");
CREATE INDEX "idx_consigne_ph_held_in_d54ec2" ON "consigne_phase" ("held_in") WHERE "held_in" IS NOT NULL;
CREATE TABLE "consigne_plan" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "version" BIGINT NOT NULL,
    "steps" TEXT NOT NULL,
    "author" TEXT NOT NULL,
    "reason" TEXT
);
CREATE TABLE "consigne_process" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "agents" TEXT NOT NULL,
    "online_until" BIGINT NOT NULL,
    "commits" BIGINT NOT NULL
);
CREATE TABLE "consigne_secret" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "value" TEXT NOT NULL
);
CREATE TABLE "consigne_signal" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "payload" TEXT,
    "by" TEXT NOT NULL,
    "queued_for" TEXT
);
CREATE INDEX "idx_consigne_si_queued__2bb763" ON "consigne_signal" ("queued_for", "id") WHERE "queued_for" IS NOT NULL;
CREATE TABLE "consigne_task" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "root_id" TEXT NOT NULL,
    "parent_id" TEXT,
    "path" TEXT NOT NULL,
    "place" TEXT NOT NULL,
    "owner" TEXT NOT NULL,
    "agent" TEXT NOT NULL,
    "title" TEXT NOT NULL,
    "contribution" TEXT,
    "conversation_id" TEXT,
    "contract" TEXT NOT NULL,
    "priority" BIGINT NOT NULL,
    "goal_id" TEXT,
    "cycle" BIGINT,
    "replaces_id" TEXT,
    "created_at" BIGINT NOT NULL,
    "state" TEXT NOT NULL,
    "changed_at" BIGINT NOT NULL,
    "finished_at" BIGINT,
    "queue" TEXT,
    "rank" TEXT,
    "ready" INT NOT NULL,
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
    "attempt_id" TEXT,
    "crashes" BIGINT NOT NULL,
    "unproven" INT NOT NULL,
    "pauses" TEXT,
    "paused_at" BIGINT,
    "stop" TEXT,
    "stopped_by" TEXT,
    "stop_reason" TEXT,
    "collateral" INT NOT NULL,
    "stop_proof" TEXT,
    "replaced_by_id" TEXT,
    "outcome" TEXT,
    "failure" TEXT
);
CREATE TABLE "consigne_token" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "secret_hash" TEXT NOT NULL,
    "subject" TEXT NOT NULL,
    "role" TEXT NOT NULL,
    "task_id" TEXT,
    "task_path" TEXT NOT NULL,
    "issuer_ids" TEXT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "expires_at" BIGINT,
    "revoked_at" BIGINT,
    "revoked_by" TEXT
);
CREATE TABLE "consigne_tombstone" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "owner" TEXT NOT NULL,
    "path" TEXT NOT NULL,
    "changed_at" BIGINT NOT NULL
);
CREATE INDEX "idx_consigne_to_changed_e9b85b" ON "consigne_tombstone" ("changed_at");
CREATE TABLE "consigne_transport" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "name" TEXT NOT NULL,
    "recipients" TEXT NOT NULL,
    "needs_recipient" INT NOT NULL
);
CREATE TABLE "consigne_tree" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "limits" TEXT,
    "recorded" TEXT NOT NULL,
    "reserved" TEXT NOT NULL,
    "version" BIGINT NOT NULL,
    "events" BIGINT NOT NULL,
    "tasks" BIGINT NOT NULL,
    "files" BIGINT NOT NULL,
    "pending_deliveries" BIGINT NOT NULL,
    "goal_id" TEXT,
    "shares_budget" INT NOT NULL,
    "least_needed" TEXT,
    "heir_id" TEXT,
    "restored_at" BIGINT
);
CREATE TABLE "consigne_wait" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "slot" TEXT NOT NULL,
    "turn" BIGINT,
    "superseded" INT NOT NULL,
    "kind" TEXT NOT NULL,
    "state" TEXT NOT NULL,
    "owner" TEXT NOT NULL,
    "path" TEXT NOT NULL,
    "task_title" TEXT NOT NULL,
    "reason" TEXT NOT NULL,
    "resumes_when" TEXT NOT NULL,
    "since" BIGINT NOT NULL,
    "until" BIGINT,
    "changed_at" BIGINT NOT NULL,
    "closed_at" BIGINT,
    "closed_by" TEXT,
    "wake" BIGINT,
    "holds" INT NOT NULL,
    "subject_id" TEXT,
    "name" TEXT,
    "question" TEXT,
    "addressee" TEXT,
    "answer_schema" TEXT,
    "approval" TEXT,
    "needed" TEXT,
    "answer" TEXT,
    "note" TEXT,
    "open_in" TEXT,
    "open_for" TEXT,
    "place" TEXT,
    "due_at" BIGINT
);
CREATE TABLE "new__consigne_attempt" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "number" BIGINT NOT NULL, "state" TEXT NOT NULL, "worker" TEXT NOT NULL, "started_at" BIGINT NOT NULL, "heartbeat_at" BIGINT NOT NULL, "lease_expires_at" BIGINT, "ended_at" BIGINT, "abandoned_at" BIGINT, "error" TEXT, "metered_at" BIGINT NOT NULL, "recorded" INT NOT NULL, "capped" INT NOT NULL, "running_in" TEXT, CONSTRAINT "consigne_attempt_lease" CHECK ((state = 'RUNNING') = (lease_expires_at IS NOT NULL)));
INSERT INTO "new__consigne_attempt" ("id", "task_id", "number", "state", "worker", "started_at", "heartbeat_at", "lease_expires_at", "ended_at", "abandoned_at", "error", "metered_at", "recorded", "capped", "running_in")
                SELECT "id", "task_id", "number", "state", "worker", "started_at", "heartbeat_at", "lease_expires_at", "ended_at", "abandoned_at", "error", "metered_at", "recorded", "capped", "running_in"
                FROM "consigne_attempt";
DROP TABLE "consigne_attempt";
ALTER TABLE "new__consigne_attempt" RENAME TO "consigne_attempt";
CREATE INDEX "idx_consigne_at_task_id_2db1cf" ON "consigne_attempt" ("task_id", "id");
CREATE INDEX "idx_consigne_at_lease_e_8a1148" ON "consigne_attempt" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_at_running_81b2c3" ON "consigne_attempt" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_at_abandon_0a2654" ON "consigne_attempt" ("abandoned_at") WHERE "abandoned_at" IS NOT NULL;
CREATE TABLE "new__consigne_task" ("id" TEXT NOT NULL  PRIMARY KEY, "root_id" TEXT NOT NULL, "parent_id" TEXT, "path" TEXT NOT NULL, "place" TEXT NOT NULL, "owner" TEXT NOT NULL, "agent" TEXT NOT NULL, "title" TEXT NOT NULL, "contribution" TEXT, "conversation_id" TEXT, "contract" TEXT NOT NULL, "priority" BIGINT NOT NULL, "goal_id" TEXT, "cycle" BIGINT, "replaces_id" TEXT, "created_at" BIGINT NOT NULL, "state" TEXT NOT NULL, "changed_at" BIGINT NOT NULL, "finished_at" BIGINT, "queue" TEXT, "rank" TEXT, "ready" INT NOT NULL, "wakes" BIGINT NOT NULL, "open_waits" BIGINT NOT NULL, "holds" BIGINT NOT NULL, "live_children" BIGINT NOT NULL, "revision" BIGINT NOT NULL, "applied_revision" BIGINT NOT NULL, "retries" BIGINT NOT NULL, "plan_version" BIGINT NOT NULL, "signals" BIGINT NOT NULL, "sends" BIGINT NOT NULL, "late_replies" BIGINT NOT NULL, "attempts" BIGINT NOT NULL, "attempt_id" TEXT, "crashes" BIGINT NOT NULL, "unproven" INT NOT NULL, "pauses" TEXT, "paused_at" BIGINT, "stop" TEXT, "stopped_by" TEXT, "stop_reason" TEXT, "collateral" INT NOT NULL, "stop_proof" TEXT, "replaced_by_id" TEXT, "outcome" TEXT, "failure" TEXT, CONSTRAINT "consigne_task_state" CHECK ((state = 'COMPLETED') = (outcome IS NOT NULL) AND (state = 'QUEUED') = (queue IS NOT NULL) AND (finished_at IS NULL OR attempt_id IS NULL AND live_children = 0) AND open_waits >= 0));
INSERT INTO "new__consigne_task" ("id", "root_id", "parent_id", "path", "place", "owner", "agent", "title", "contribution", "conversation_id", "contract", "priority", "goal_id", "cycle", "replaces_id", "created_at", "state", "changed_at", "finished_at", "queue", "rank", "ready", "wakes", "open_waits", "holds", "live_children", "revision", "applied_revision", "retries", "plan_version", "signals", "sends", "late_replies", "attempts", "attempt_id", "crashes", "unproven", "pauses", "paused_at", "stop", "stopped_by", "stop_reason", "collateral", "stop_proof", "replaced_by_id", "outcome", "failure")
                SELECT "id", "root_id", "parent_id", "path", "place", "owner", "agent", "title", "contribution", "conversation_id", "contract", "priority", "goal_id", "cycle", "replaces_id", "created_at", "state", "changed_at", "finished_at", "queue", "rank", "ready", "wakes", "open_waits", "holds", "live_children", "revision", "applied_revision", "retries", "plan_version", "signals", "sends", "late_replies", "attempts", "attempt_id", "crashes", "unproven", "pauses", "paused_at", "stop", "stopped_by", "stop_reason", "collateral", "stop_proof", "replaced_by_id", "outcome", "failure"
                FROM "consigne_task";
DROP TABLE "consigne_task";
ALTER TABLE "new__consigne_task" RENAME TO "consigne_task";
CREATE INDEX "idx_consigne_ta_place_1202e4" ON "consigne_task" ("place");
CREATE INDEX "idx_consigne_ta_owner_b840fd" ON "consigne_task" ("owner", "place");
CREATE INDEX "idx_consigne_ta_state_e9d0ea" ON "consigne_task" ("state", "place");
CREATE INDEX "idx_consigne_ta_agent_4359b2" ON "consigne_task" ("agent", "place");
CREATE INDEX "idx_consigne_ta_changed_a3d8ab" ON "consigne_task" ("changed_at");
CREATE INDEX "idx_consigne_ta_parent__5f7025" ON "consigne_task" ("parent_id", "id") WHERE "parent_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_queue_92f19f" ON "consigne_task" ("queue", "rank") WHERE "queue" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_convers_46df3e" ON "consigne_task" ("conversation_id", "place") WHERE "conversation_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_goal_id_08b228" ON "consigne_task" ("goal_id", "place") WHERE "goal_id" IS NOT NULL;
CREATE TABLE "new__consigne_wait" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "slot" TEXT NOT NULL, "turn" BIGINT, "superseded" INT NOT NULL, "kind" TEXT NOT NULL, "state" TEXT NOT NULL, "owner" TEXT NOT NULL, "path" TEXT NOT NULL, "task_title" TEXT NOT NULL, "reason" TEXT NOT NULL, "resumes_when" TEXT NOT NULL, "since" BIGINT NOT NULL, "until" BIGINT, "changed_at" BIGINT NOT NULL, "closed_at" BIGINT, "closed_by" TEXT, "wake" BIGINT, "holds" INT NOT NULL, "subject_id" TEXT, "name" TEXT, "question" TEXT, "addressee" TEXT, "answer_schema" TEXT, "approval" TEXT, "needed" TEXT, "answer" TEXT, "note" TEXT, "open_in" TEXT, "open_for" TEXT, "place" TEXT, "due_at" BIGINT, CONSTRAINT "consigne_wait_state" CHECK ((state = 'OPEN') = (open_in IS NOT NULL) AND (state = 'OPEN') = (closed_at IS NULL)));
INSERT INTO "new__consigne_wait" ("id", "task_id", "slot", "turn", "superseded", "kind", "state", "owner", "path", "task_title", "reason", "resumes_when", "since", "until", "changed_at", "closed_at", "closed_by", "wake", "holds", "subject_id", "name", "question", "addressee", "answer_schema", "approval", "needed", "answer", "note", "open_in", "open_for", "place", "due_at")
                SELECT "id", "task_id", "slot", "turn", "superseded", "kind", "state", "owner", "path", "task_title", "reason", "resumes_when", "since", "until", "changed_at", "closed_at", "closed_by", "wake", "holds", "subject_id", "name", "question", "addressee", "answer_schema", "approval", "needed", "answer", "note", "open_in", "open_for", "place", "due_at"
                FROM "consigne_wait";
DROP TABLE "consigne_wait";
ALTER TABLE "new__consigne_wait" RENAME TO "consigne_wait";
CREATE INDEX "idx_consigne_wa_task_id_4bc8eb" ON "consigne_wait" ("task_id", "wake");
CREATE INDEX "idx_consigne_wa_changed_af352f" ON "consigne_wait" ("changed_at");
CREATE INDEX "idx_consigne_wa_owner_a5119e" ON "consigne_wait" ("owner", "place");
CREATE INDEX "idx_consigne_wa_kind_93584e" ON "consigne_wait" ("kind", "place");
CREATE INDEX "idx_consigne_wa_address_c28f6e" ON "consigne_wait" ("addressee", "place") WHERE "addressee" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_place_4c7efb" ON "consigne_wait" ("place") WHERE "place" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_in_5c6826" ON "consigne_wait" ("open_in") WHERE "open_in" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_fo_f1e7e9" ON "consigne_wait" ("open_for", "place") WHERE "open_for" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_due_at_0a8e4c" ON "consigne_wait" ("due_at") WHERE "due_at" IS NOT NULL;
