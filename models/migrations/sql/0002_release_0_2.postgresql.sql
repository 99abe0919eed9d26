-- Generated from 0002_release_0_2.py, whose digest is 2943ddae091f9b45.
CREATE TABLE "consigne_conversation" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "owner" TEXT COLLATE "C" NOT NULL,
    "name" TEXT COLLATE "C" NOT NULL,
    "turns" BIGINT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "place" TEXT COLLATE "C" NOT NULL,
    "last_message_at" BIGINT NOT NULL,
    "version" BIGINT NOT NULL,
    "deleted_version" BIGINT NOT NULL,
    "readers" TEXT COLLATE "C" NOT NULL
);
CREATE INDEX "idx_consigne_co_owner_f6ba4d" ON "consigne_conversation" ("owner", "place");
CREATE TABLE "consigne_label" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "label" TEXT COLLATE "C" NOT NULL,
    "place" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_prompt" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "messages" TEXT COLLATE "C" NOT NULL
);
CREATE TABLE "consigne_restore_state" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "identity" TEXT COLLATE "C" NOT NULL,
    "timeline" TEXT COLLATE "C" NOT NULL,
    "commits" BIGINT NOT NULL,
    "failover_timeline" TEXT COLLATE "C",
    "failover_at" BIGINT NOT NULL,
    "awaited" TEXT COLLATE "C" NOT NULL,
    "vouched" TEXT COLLATE "C" NOT NULL,
    "restored_at" BIGINT NOT NULL,
    "evidence" TEXT COLLATE "C",
    "in_force" BOOL NOT NULL,
    "held_up_to" TEXT COLLATE "C",
    "trees" BIGINT NOT NULL,
    "goals" BIGINT NOT NULL
);
CREATE TABLE "consigne_throttle" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "concurrency" BIGINT,
    "calls" BIGINT,
    "period" BIGINT NOT NULL,
    "permits" TEXT COLLATE "C" NOT NULL,
    "starts" TEXT COLLATE "C" NOT NULL,
    "waiting" BIGINT NOT NULL
);
CREATE TABLE "consigne_usage" (
    "id" TEXT COLLATE "C" NOT NULL  PRIMARY KEY,
    "detail" BIGINT NOT NULL,
    "day" BIGINT NOT NULL,
    "agent" TEXT COLLATE "C" NOT NULL,
    "model" TEXT COLLATE "C",
    "owner" TEXT COLLATE "C",
    "label" TEXT COLLATE "C",
    "tokens" BIGINT NOT NULL,
    "estimated_tokens" BIGINT NOT NULL,
    "nanos" BIGINT NOT NULL,
    "micros" BIGINT NOT NULL,
    "failures" BIGINT NOT NULL
);
ALTER TABLE "consigne_agent" ADD COLUMN "callers" TEXT COLLATE "C";
ALTER TABLE "consigne_agent" ADD COLUMN "limits" TEXT COLLATE "C";
ALTER TABLE "consigne_agent" ADD COLUMN "reviewers" TEXT COLLATE "C";
ALTER TABLE "consigne_agent" ADD COLUMN "version" TEXT COLLATE "C";
ALTER TABLE "consigne_agent" ADD COLUMN "versions" TEXT COLLATE "C";
ALTER TABLE "consigne_attempt" ADD COLUMN "redacted" TEXT COLLATE "C";
ALTER TABLE "consigne_delivery" ADD COLUMN "redacted" TEXT COLLATE "C";
ALTER TABLE "consigne_delivery" ADD COLUMN "retries" BIGINT;
ALTER TABLE "consigne_delivery" ADD COLUMN "retry_at" BIGINT;
CREATE INDEX "idx_consigne_de_retry_a_a726ab" ON "consigne_delivery" ("retry_at") WHERE "retry_at" IS NOT NULL;
ALTER TABLE "consigne_entry" ADD COLUMN "action" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "conversation" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "copied_from_id" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "error_type" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "lineage" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "probe_agent" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "probe_due_at" BIGINT;
ALTER TABLE "consigne_entry" ADD COLUMN "proposed_arguments" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "redacted" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "same_as_id" TEXT COLLATE "C";
ALTER TABLE "consigne_entry" ADD COLUMN "unseen" TEXT COLLATE "C";
CREATE INDEX "idx_consigne_en_lineage_0914b4" ON "consigne_entry" ("lineage") WHERE "lineage" IS NOT NULL;
CREATE INDEX "idx_consigne_en_convers_c848bf" ON "consigne_entry" ("conversation") WHERE "conversation" IS NOT NULL;
CREATE INDEX "idx_consigne_en_action_3c5806" ON "consigne_entry" ("action") WHERE "action" IS NOT NULL;
CREATE INDEX "idx_consigne_en_probe_d_839ce3" ON "consigne_entry" ("probe_due_at") WHERE "probe_due_at" IS NOT NULL;
ALTER TABLE "consigne_file" ADD COLUMN "shown_to" TEXT COLLATE "C";
ALTER TABLE "consigne_goal" ADD COLUMN "ceiling" TEXT COLLATE "C";
ALTER TABLE "consigne_goal" ADD COLUMN "labels" TEXT COLLATE "C";
ALTER TABLE "consigne_goal" ADD COLUMN "restored_at" BIGINT;
ALTER TABLE "consigne_goal" ADD COLUMN "state_reason" TEXT COLLATE "C";
ALTER TABLE "consigne_goal" ADD COLUMN "updates" BIGINT;
ALTER TABLE "consigne_idempotency_key" ADD COLUMN "received_at" BIGINT;
CREATE INDEX "idx_consigne_id_receive_890e28" ON "consigne_idempotency_key" ("received_at") WHERE "received_at" IS NOT NULL;
ALTER TABLE "consigne_late_reply" ADD COLUMN "redacted" TEXT COLLATE "C";
ALTER TABLE "consigne_origin" ADD COLUMN "place" TEXT COLLATE "C";
ALTER TABLE "consigne_process" ADD COLUMN "transports" TEXT COLLATE "C";
ALTER TABLE "consigne_process" ADD COLUMN "versions" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "effects_reviewed" BIGINT;
ALTER TABLE "consigne_task" ADD COLUMN "forked_from_id" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "given_up_at" BIGINT;
ALTER TABLE "consigne_task" ADD COLUMN "history_cut" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "in_chat" BOOL;
ALTER TABLE "consigne_task" ADD COLUMN "labels" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "lineage" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "reviewers" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "shown_to" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "turn_endings" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "turn_version" BIGINT;
ALTER TABLE "consigne_task" ADD COLUMN "unreached" TEXT COLLATE "C";
ALTER TABLE "consigne_task" ADD COLUMN "version" TEXT COLLATE "C";
CREATE INDEX "idx_consigne_ta_convers_1c832c" ON "consigne_task" ("conversation_id", "owner", "place") WHERE "conversation_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_convers_7e1b52" ON "consigne_task" ("conversation_id", "owner", "turn_version") WHERE "conversation_id" IS NOT NULL;
ALTER TABLE "consigne_token" ADD COLUMN "group_names" TEXT COLLATE "C";
ALTER TABLE "consigne_tree" ADD COLUMN "ceiling" TEXT COLLATE "C";
ALTER TABLE "consigne_tree" ADD COLUMN "family_ids" TEXT COLLATE "C";
ALTER TABLE "consigne_tree" ADD COLUMN "finished_turn_of" TEXT COLLATE "C";
ALTER TABLE "consigne_tree" ADD COLUMN "gave_up_at" BIGINT;
ALTER TABLE "consigne_tree" ADD COLUMN "next_task_number" BIGINT;
ALTER TABLE "consigne_wait" ADD COLUMN "asked_by_owner" TEXT COLLATE "C";
ALTER TABLE "consigne_wait" ADD COLUMN "changed_arguments" TEXT COLLATE "C";
ALTER TABLE "consigne_wait" ADD COLUMN "redacted" TEXT COLLATE "C";
ALTER TABLE "consigne_wait" ADD COLUMN "same_as_id" TEXT COLLATE "C";
ALTER TABLE "consigne_wait" ADD COLUMN "unused_since" BIGINT;
