BEGIN TRANSACTION;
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
INSERT INTO "consigne_agent" VALUES('agent_f8e476c10b18b1d6d0f6ddfd7ba5da1e','desk',NULL,NULL,1,0,NULL,0);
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
CREATE TABLE "consigne_attempt" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "number" BIGINT NOT NULL, "state" TEXT NOT NULL, "worker" TEXT NOT NULL, "started_at" BIGINT NOT NULL, "heartbeat_at" BIGINT NOT NULL, "lease_expires_at" BIGINT, "ended_at" BIGINT, "abandoned_at" BIGINT, "error" TEXT, "metered_at" BIGINT NOT NULL, "recorded" INT NOT NULL, "capped" INT NOT NULL, "running_in" TEXT, CONSTRAINT "consigne_attempt_lease" CHECK ((state = 'RUNNING') = (lease_expires_at IS NOT NULL)));
INSERT INTO "consigne_attempt" VALUES('attempt_01a2e16eacaa5501dedd1ab397b0000000000001','task_01a2e16eacaa5501dedd1ab397b0000000',1,'SUSPENDED','vm:5115',1799078456516634,1799078456516634,NULL,1799078456862976,NULL,NULL,1799078456862976,1,0,NULL);
INSERT INTO "consigne_attempt" VALUES('attempt_01a2e16eae2ae62cae06a50b1612000000000001','task_01a2e16eae2ae62cae06a50b1612000000',1,'SUSPENDED','vm:5115',1799078456874364,1799078456874364,NULL,1799078457119013,NULL,NULL,1799078457119013,1,0,NULL);
CREATE TABLE "consigne_blob" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "owner" TEXT,
    "size" BIGINT NOT NULL,
    "sha256" TEXT,
    "media_type" TEXT,
    "files" BIGINT NOT NULL,
    "expires_at" BIGINT
);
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
INSERT INTO "consigne_entry" VALUES('call_01a2e16eacaa5501dedd1ab397b0000000000001','task_01a2e16eacaa5501dedd1ab397b0000000','cfb434698d0e148020d3d6d5d2eae200#1',1,0,'NOTE','remember','READ','SUCCEEDED',NULL,'"4c7c2f6e"',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078456522876,1799078456522876,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eacaa5501dedd1ab397b0000000000002','task_01a2e16eacaa5501dedd1ab397b0000000','5ddfac5250c17a8aaa59b04383577a29#1',2,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078456630595,1799078456630595,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eacaa5501dedd1ab397b0000000000003','task_01a2e16eacaa5501dedd1ab397b0000000','73b2feac238a0b9a1040dc62cb64ad78#1',4,0,'CALL','model','READ','SUCCEEDED','{"conversation":"4c7c2f6e","turn":1}','{"parts":[{"tool_name":"ask_person","args":{"question":"Open one?"},"tool_call_id":"pyd_ai_9e4c9f3a3502461db5d5be6850f366a0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":51,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":6,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:model:","model_id":null,"timestamp":"2027-01-04T16:00:56.663872Z","request_timestamp":"2027-01-04T16:00:56.663499Z","duration":"PT0.000459S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}',NULL,NULL,NULL,NULL,'8d164d15e5f3233e8a1a62210ea6e92b',NULL,1,1,1799078456662864,1799078456780893,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eacaa5501dedd1ab397b0000000000004','task_01a2e16eacaa5501dedd1ab397b0000000','3f5f0e6b019afd0442dac2c1f9f95e1e#1',5,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078456812718,1799078456812718,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eae2ae62cae06a50b1612000000000001','task_01a2e16eae2ae62cae06a50b1612000000','77a5a376330c15be0adbb0b6b2f915f4#1',1,0,'NOTE','remember','READ','SUCCEEDED',NULL,'"1b94aeb3"',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078456896115,1799078456896115,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eae2ae62cae06a50b1612000000000002','task_01a2e16eae2ae62cae06a50b1612000000','c8cdb5e5c5e93bbc6bb7b8019b5c286f#1',2,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078456936789,1799078456936789,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eae2ae62cae06a50b1612000000000003','task_01a2e16eae2ae62cae06a50b1612000000','cdd46d2f7d9b08550e787472b1ec7688#1',4,0,'CALL','model','READ','SUCCEEDED','{"conversation":"1b94aeb3","turn":1}','{"parts":[{"tool_name":"final_result","args":{"title":"Printer"},"tool_call_id":"pyd_ai_be8c25cadd534cfc8105304f85de108d","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":51,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":5,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:model:","model_id":null,"timestamp":"2027-01-04T16:00:57.010419Z","request_timestamp":"2027-01-04T16:00:57.010093Z","duration":"PT0.000404S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}',NULL,NULL,NULL,NULL,'34d76552ed263f595a47cb7d4da79483',NULL,1,1,1799078457009544,1799078457010755,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eae2ae62cae06a50b1612000000000004','task_01a2e16eae2ae62cae06a50b1612000000','c88e3935e90b63db993094a431926329#1',5,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799078457012238,1799078457012238,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e16eae2ae62cae06a50b1612000000000005','task_01a2e16eae2ae62cae06a50b1612000000','8f1ec6662d36f2f9bb21d9bfcc1ce819#1',6,0,'CALL','announce','EXTERNAL','SUCCEEDED','{"number":7}','null','{"type":"null"}',NULL,NULL,NULL,'06a7ccffa806ea1f7cde04ea83a22e17',NULL,1,1,1799078457068512,1799078457096594,0,0,0,NULL,NULL,NULL);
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
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000001','task_01a2e16eacaa5501dedd1ab397b0000000','','STATE_CHANGED',1799078456490756,NULL,NULL,NULL,NULL,NULL,NULL,0,'QUEUED','admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000002','task_01a2e16eacaa5501dedd1ab397b0000000','','STATE_CHANGED',1799078456516634,NULL,NULL,NULL,NULL,NULL,NULL,0,'RUNNING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000003','task_01a2e16eacaa5501dedd1ab397b0000000','','USAGE_RECORDED',1799078456791868,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[57,0,0]');
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000004','task_01a2e16eacaa5501dedd1ab397b0000000','','CALL_RECORDED',1799078456791868,'call_01a2e16eacaa5501dedd1ab397b0000000000003',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000005','task_01a2e16eacaa5501dedd1ab397b0000000','','WAIT_OPENED',1799078456833853,'wait_01a2e16eacaa5501dedd1ab397b00000008ebcc5a9ab099e1b95e3b68b2aed0371',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eacaa5501dedd1ab397b0000000000006','task_01a2e16eacaa5501dedd1ab397b0000000','','STATE_CHANGED',1799078456862976,NULL,NULL,NULL,NULL,NULL,NULL,0,'WAITING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000001','task_01a2e16eae2ae62cae06a50b1612000000','','STATE_CHANGED',1799078456874364,NULL,NULL,NULL,NULL,NULL,NULL,0,'QUEUED','admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000002','task_01a2e16eae2ae62cae06a50b1612000000','','STATE_CHANGED',1799078456874364,NULL,NULL,NULL,NULL,NULL,NULL,0,'RUNNING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000003','task_01a2e16eae2ae62cae06a50b1612000000','','USAGE_RECORDED',1799078457012817,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[56,0,0]');
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000004','task_01a2e16eae2ae62cae06a50b1612000000','','CALL_RECORDED',1799078457012817,'call_01a2e16eae2ae62cae06a50b1612000000000003',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000005','task_01a2e16eae2ae62cae06a50b1612000000','','CALL_RECORDED',1799078457082158,'call_01a2e16eae2ae62cae06a50b1612000000000005',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000006','task_01a2e16eae2ae62cae06a50b1612000000','','CALL_RECORDED',1799078457096700,'call_01a2e16eae2ae62cae06a50b1612000000000005',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000007','task_01a2e16eae2ae62cae06a50b1612000000','','WAIT_OPENED',1799078457104279,'wait_01a2e16eae2ae62cae06a50b1612000000bda8223841125e176daa613f7979bab0',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e16eae2ae62cae06a50b1612000000000008','task_01a2e16eae2ae62cae06a50b1612000000','','STATE_CHANGED',1799078457119013,NULL,NULL,NULL,NULL,NULL,NULL,0,'WAITING',NULL,NULL);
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
CREATE TABLE consigne_migration (name TEXT PRIMARY KEY);
INSERT INTO "consigne_migration" VALUES('0001_initial');
CREATE TABLE "consigne_notification" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "wait_id" TEXT,
    "body" TEXT NOT NULL,
    "created_at" BIGINT NOT NULL,
    "tries" BIGINT NOT NULL,
    "due_at" BIGINT
);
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
INSERT INTO "consigne_origin" VALUES('origin_01a2e16eacaa5501dedd1ab397b0000000','task_01a2e16eacaa5501dedd1ab397b0000000','before',NULL,NULL,NULL,NULL,NULL,NULL,'before');
INSERT INTO "consigne_origin" VALUES('origin_01a2e16eae2ae62cae06a50b1612000000','task_01a2e16eae2ae62cae06a50b1612000000','after',NULL,NULL,NULL,NULL,NULL,NULL,'after');
CREATE TABLE "consigne_output" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "task_id" TEXT NOT NULL,
    "first_event_id" TEXT NOT NULL,
    "run" BIGINT NOT NULL,
    "writer" TEXT NOT NULL
);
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
INSERT INTO "consigne_phase" VALUES('phase_01a2e16eacaa5501dedd1ab397b0000000c2f0a7576d9338aab08d130f6906f8e9','task_01a2e16eacaa5501dedd1ab397b0000000','0c4b3967362d554cfc7b7c78e1a650d8#1',3,0,'[944,0,0]','[0,0,0]',NULL,1);
INSERT INTO "consigne_phase" VALUES('phase_01a2e16eae2ae62cae06a50b1612000000c2f0a7576d9338aab08d130f6906f8e9','task_01a2e16eae2ae62cae06a50b1612000000','0c4b3967362d554cfc7b7c78e1a650d8#1',3,0,'[945,0,0]','[0,0,0]',NULL,1);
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
INSERT INTO "consigne_process" VALUES('process_01a2e16eac88b3a5c3712aee15ac','["desk"]',1799078486477368,19);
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
CREATE TABLE "consigne_task" ("id" TEXT NOT NULL  PRIMARY KEY, "root_id" TEXT NOT NULL, "parent_id" TEXT, "path" TEXT NOT NULL, "place" TEXT NOT NULL, "owner" TEXT NOT NULL, "agent" TEXT NOT NULL, "title" TEXT NOT NULL, "contribution" TEXT, "conversation_id" TEXT, "contract" TEXT NOT NULL, "priority" BIGINT NOT NULL, "goal_id" TEXT, "cycle" BIGINT, "replaces_id" TEXT, "created_at" BIGINT NOT NULL, "state" TEXT NOT NULL, "changed_at" BIGINT NOT NULL, "finished_at" BIGINT, "queue" TEXT, "rank" TEXT, "ready" INT NOT NULL, "wakes" BIGINT NOT NULL, "open_waits" BIGINT NOT NULL, "holds" BIGINT NOT NULL, "live_children" BIGINT NOT NULL, "revision" BIGINT NOT NULL, "applied_revision" BIGINT NOT NULL, "retries" BIGINT NOT NULL, "plan_version" BIGINT NOT NULL, "signals" BIGINT NOT NULL, "sends" BIGINT NOT NULL, "late_replies" BIGINT NOT NULL, "attempts" BIGINT NOT NULL, "attempt_id" TEXT, "crashes" BIGINT NOT NULL, "unproven" INT NOT NULL, "pauses" TEXT, "paused_at" BIGINT, "stop" TEXT, "stopped_by" TEXT, "stop_reason" TEXT, "collateral" INT NOT NULL, "stop_proof" TEXT, "replaced_by_id" TEXT, "outcome" TEXT, "failure" TEXT, CONSTRAINT "consigne_task_state" CHECK ((state = 'COMPLETED') = (outcome IS NOT NULL) AND (state = 'QUEUED') = (queue IS NOT NULL) AND (finished_at IS NULL OR attempt_id IS NULL AND live_children = 0) AND open_waits >= 0));
INSERT INTO "consigne_task" VALUES('task_01a2e16eacaa5501dedd1ab397b0000000','task_01a2e16eacaa5501dedd1ab397b0000000',NULL,'','06644098527b0401a2e16eacaa5501dedd1ab397b0000000','admin','desk','before',NULL,NULL,'{"deliverable":null,"sources":null,"constraints":[],"approvals":[],"deliver_to":[]}',0,NULL,NULL,NULL,1799078456490756,'WAITING',1799078456862976,NULL,NULL,NULL,0,0,1,0,0,1,1,0,0,0,0,0,1,NULL,0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL);
INSERT INTO "consigne_task" VALUES('task_01a2e16eae2ae62cae06a50b1612000000','task_01a2e16eae2ae62cae06a50b1612000000',NULL,'','0664409858557c01a2e16eae2ae62cae06a50b1612000000','admin','desk','after',NULL,NULL,'{"deliverable":null,"sources":null,"constraints":[],"approvals":[],"deliver_to":[]}',0,NULL,NULL,NULL,1799078456874364,'WAITING',1799078457119013,NULL,NULL,NULL,0,0,1,0,0,1,1,0,0,0,0,0,1,NULL,0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL);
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
CREATE TABLE "consigne_transport" (
    "id" TEXT NOT NULL  PRIMARY KEY,
    "name" TEXT NOT NULL,
    "recipients" TEXT NOT NULL,
    "needs_recipient" INT NOT NULL
);
INSERT INTO "consigne_transport" VALUES('transport_83d0d528793dc0eba079bc7163091431','outbox','[]',0);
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
INSERT INTO "consigne_tree" VALUES('tree_01a2e16eacaa5501dedd1ab397b0',NULL,'[57,0,346342]','[0,0,0]',8,6,1,0,0,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_tree" VALUES('tree_01a2e16eae2ae62cae06a50b1612',NULL,'[56,0,244649]','[0,0,0]',9,8,1,0,0,NULL,0,NULL,NULL,NULL);
CREATE TABLE "consigne_wait" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "slot" TEXT NOT NULL, "turn" BIGINT, "superseded" INT NOT NULL, "kind" TEXT NOT NULL, "state" TEXT NOT NULL, "owner" TEXT NOT NULL, "path" TEXT NOT NULL, "task_title" TEXT NOT NULL, "reason" TEXT NOT NULL, "resumes_when" TEXT NOT NULL, "since" BIGINT NOT NULL, "until" BIGINT, "changed_at" BIGINT NOT NULL, "closed_at" BIGINT, "closed_by" TEXT, "wake" BIGINT, "holds" INT NOT NULL, "subject_id" TEXT, "name" TEXT, "question" TEXT, "addressee" TEXT, "answer_schema" TEXT, "approval" TEXT, "needed" TEXT, "answer" TEXT, "note" TEXT, "open_in" TEXT, "open_for" TEXT, "place" TEXT, "due_at" BIGINT, CONSTRAINT "consigne_wait_state" CHECK ((state = 'OPEN') = (open_in IS NOT NULL) AND (state = 'OPEN') = (closed_at IS NULL)));
INSERT INTO "consigne_wait" VALUES('wait_01a2e16eacaa5501dedd1ab397b00000008ebcc5a9ab099e1b95e3b68b2aed0371','task_01a2e16eacaa5501dedd1ab397b0000000','fef26fd6e065cfd8306a80b4a71bb686#1',NULL,0,'QUESTION','OPEN','admin','','before','The agent asks: Open one?','admin answers.',1799078456833853,NULL,1799078456833853,NULL,NULL,NULL,0,NULL,NULL,'{"text":"Open one?","choices":null}',NULL,NULL,NULL,NULL,NULL,NULL,'task_01a2e16eacaa5501dedd1ab397b0000000',NULL,'0664409857b73d01a2e16eacaa5501dedd1ab397b00000008ebcc5a9ab099e1b95e3b68b2aed0371',NULL);
INSERT INTO "consigne_wait" VALUES('wait_01a2e16eae2ae62cae06a50b1612000000bda8223841125e176daa613f7979bab0','task_01a2e16eae2ae62cae06a50b1612000000','a33efd6d68d05bf868331248b267a8be#1',NULL,0,'QUESTION','OPEN','admin','','after','The agent asks: Close it?','admin answers.',1799078457104279,NULL,1799078457104279,NULL,NULL,NULL,0,NULL,NULL,'{"text":"Close it?","choices":null}',NULL,NULL,NULL,NULL,NULL,NULL,'task_01a2e16eae2ae62cae06a50b1612000000',NULL,'066440985bd79701a2e16eae2ae62cae06a50b1612000000bda8223841125e176daa613f7979bab0',NULL);
CREATE INDEX "idx_consigne_am_task_id_9e090d" ON "consigne_amendment" ("task_id", "id");
CREATE INDEX "idx_consigne_bl_expires_6df829" ON "consigne_blob" ("expires_at") WHERE "expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_de_file_id_9eecbd" ON "consigne_delivery" ("file_id", "id");
CREATE INDEX "idx_consigne_de_due_fb0773" ON "consigne_delivery" ("due", "id") WHERE "due" IS NOT NULL;
CREATE INDEX "idx_consigne_de_lease_e_b14493" ON "consigne_delivery" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_de_unsettl_d0994a" ON "consigne_delivery" ("unsettled_in") WHERE "unsettled_in" IS NOT NULL;
CREATE INDEX "idx_consigne_en_task_id_b4a072" ON "consigne_entry" ("task_id", "id");
CREATE INDEX "idx_consigne_en_running_8a393d" ON "consigne_entry" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_en_doubted_0a5ee5" ON "consigne_entry" ("doubted_in") WHERE "doubted_in" IS NOT NULL;
CREATE INDEX "idx_consigne_ev_series_942603" ON "consigne_event" ("series", "id") WHERE "series" IS NOT NULL;
CREATE INDEX "idx_consigne_fi_tree_id_c7785b" ON "consigne_file" ("tree_id", "id");
CREATE INDEX "idx_consigne_fi_task_id_8e671e" ON "consigne_file" ("task_id", "id");
CREATE INDEX "idx_consigne_fi_latest__baf402" ON "consigne_file" ("latest_of") WHERE "latest_of" IS NOT NULL;
CREATE INDEX "idx_consigne_go_owner_4e90d4" ON "consigne_goal" ("owner", "id");
CREATE INDEX "idx_consigne_go_due_at_3bdd3f" ON "consigne_goal" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE INDEX "idx_consigne_la_task_id_99a162" ON "consigne_late_reply" ("task_id", "id");
CREATE INDEX "idx_consigne_no_due_at_5e9a93" ON "consigne_notification" ("due_at") WHERE "due_at" IS NOT NULL;
CREATE INDEX "idx_consigne_ou_task_id_f69002" ON "consigne_output" ("task_id", "first_event_id");
CREATE INDEX "idx_consigne_ph_task_id_ab8e2b" ON "consigne_phase" ("task_id", "id");
CREATE INDEX "idx_consigne_ph_held_in_d54ec2" ON "consigne_phase" ("held_in") WHERE "held_in" IS NOT NULL;
CREATE INDEX "idx_consigne_si_queued__2bb763" ON "consigne_signal" ("queued_for", "id") WHERE "queued_for" IS NOT NULL;
CREATE INDEX "idx_consigne_to_changed_e9b85b" ON "consigne_tombstone" ("changed_at");
CREATE INDEX "idx_consigne_at_task_id_2db1cf" ON "consigne_attempt" ("task_id", "id");
CREATE INDEX "idx_consigne_at_lease_e_8a1148" ON "consigne_attempt" ("lease_expires_at") WHERE "lease_expires_at" IS NOT NULL;
CREATE INDEX "idx_consigne_at_running_81b2c3" ON "consigne_attempt" ("running_in") WHERE "running_in" IS NOT NULL;
CREATE INDEX "idx_consigne_at_abandon_0a2654" ON "consigne_attempt" ("abandoned_at") WHERE "abandoned_at" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_place_1202e4" ON "consigne_task" ("place");
CREATE INDEX "idx_consigne_ta_owner_b840fd" ON "consigne_task" ("owner", "place");
CREATE INDEX "idx_consigne_ta_state_e9d0ea" ON "consigne_task" ("state", "place");
CREATE INDEX "idx_consigne_ta_agent_4359b2" ON "consigne_task" ("agent", "place");
CREATE INDEX "idx_consigne_ta_changed_a3d8ab" ON "consigne_task" ("changed_at");
CREATE INDEX "idx_consigne_ta_parent__5f7025" ON "consigne_task" ("parent_id", "id") WHERE "parent_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_queue_92f19f" ON "consigne_task" ("queue", "rank") WHERE "queue" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_convers_46df3e" ON "consigne_task" ("conversation_id", "place") WHERE "conversation_id" IS NOT NULL;
CREATE INDEX "idx_consigne_ta_goal_id_08b228" ON "consigne_task" ("goal_id", "place") WHERE "goal_id" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_task_id_4bc8eb" ON "consigne_wait" ("task_id", "wake");
CREATE INDEX "idx_consigne_wa_changed_af352f" ON "consigne_wait" ("changed_at");
CREATE INDEX "idx_consigne_wa_owner_a5119e" ON "consigne_wait" ("owner", "place");
CREATE INDEX "idx_consigne_wa_kind_93584e" ON "consigne_wait" ("kind", "place");
CREATE INDEX "idx_consigne_wa_address_c28f6e" ON "consigne_wait" ("addressee", "place") WHERE "addressee" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_place_4c7efb" ON "consigne_wait" ("place") WHERE "place" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_in_5c6826" ON "consigne_wait" ("open_in") WHERE "open_in" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_open_fo_f1e7e9" ON "consigne_wait" ("open_for", "place") WHERE "open_for" IS NOT NULL;
CREATE INDEX "idx_consigne_wa_due_at_0a8e4c" ON "consigne_wait" ("due_at") WHERE "due_at" IS NOT NULL;
COMMIT;
