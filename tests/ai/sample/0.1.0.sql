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
INSERT INTO "consigne_agent" VALUES('agent_06e6285b44c276adb019e609fa72a43d','clerk',NULL,NULL,1,1,NULL,0);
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
INSERT INTO "consigne_amendment" VALUES('amendment_01a2e14fefdcd08fe57ff4a768fb000000000002','task_01a2e14fefdcd08fe57ff4a768fb000000',2,'In euros','[]','admin',1799076444484447,1799076444484447,0);
CREATE TABLE "consigne_attempt" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "number" BIGINT NOT NULL, "state" TEXT NOT NULL, "worker" TEXT NOT NULL, "started_at" BIGINT NOT NULL, "heartbeat_at" BIGINT NOT NULL, "lease_expires_at" BIGINT, "ended_at" BIGINT, "abandoned_at" BIGINT, "error" TEXT, "metered_at" BIGINT NOT NULL, "recorded" INT NOT NULL, "capped" INT NOT NULL, "running_in" TEXT, CONSTRAINT "consigne_attempt_lease" CHECK ((state = 'RUNNING') = (lease_expires_at IS NOT NULL)));
INSERT INTO "consigne_attempt" VALUES('attempt_01a2e14fefdcd08fe57ff4a768fb000000000001','task_01a2e14fefdcd08fe57ff4a768fb000000',1,'SUSPENDED','vm:26407',1799076442106420,1799076442106420,NULL,1799076444453603,NULL,NULL,1799076444453603,1,0,NULL);
INSERT INTO "consigne_attempt" VALUES('attempt_01a2e14fefdcd08fe57ff4a768fb000000000002','task_01a2e14fefdcd08fe57ff4a768fb000000',2,'SUSPENDED','vm:26407',1799076444484447,1799076444484447,NULL,1799076444783200,NULL,NULL,1799076444783200,0,0,NULL);
INSERT INTO "consigne_attempt" VALUES('attempt_01a2e14fefdcd08fe57ff4a768fb000000000003','task_01a2e14fefdcd08fe57ff4a768fb000000',3,'SUSPENDED','vm:26407',1799076444805617,1799076444805617,NULL,1799076445027694,NULL,NULL,1799076445027694,1,0,NULL);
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
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000001','task_01a2e14fefdcd08fe57ff4a768fb000000','9bbe5eb2dc82a684b77f9f172e17bd95#1',1,0,'NOTE','remember','READ','SUCCEEDED',NULL,'"918565d7"',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076442121114,1799076442121114,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000002','task_01a2e14fefdcd08fe57ff4a768fb000000','e54e04f97d34e2dc453a8e2d4b8aa9e0#1',2,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076442307029,1799076442307029,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000003','task_01a2e14fefdcd08fe57ff4a768fb000000','5911e7c9a122560028e2eda6b2596517#1',4,0,'CALL','model','READ','SUCCEEDED','{"conversation":"918565d7","turn":1}','{"parts":[{"tool_name":"pay","args":{"amount":0},"tool_call_id":"pyd_ai_8ec0f974000240c9bba3c2ed9a88e19a","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"},{"tool_name":"pay","args":{"amount":5},"tool_call_id":"pyd_ai_939f137935fd4585a9db3d49a3164e9a","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":62,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":8,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:model:","model_id":null,"timestamp":"2027-01-04T15:27:22.427186Z","request_timestamp":"2027-01-04T15:27:22.426844Z","duration":"PT0.000429S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}',NULL,NULL,NULL,NULL,'92aabd6c83e67e8d3322e719bc0a68db',NULL,1,1,1799076442426282,1799076442807374,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000004','task_01a2e14fefdcd08fe57ff4a768fb000000','81d09e5a8cb03f7fc60dfdac2f05d6ac#1',5,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076442839981,1799076442839981,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000005','task_01a2e14fefdcd08fe57ff4a768fb000000','612577dabe5af0a1a985e2a1b97bb734#1',7,0,'CALL','pay','EXTERNAL','REJECTED','{"amount":0}',NULL,NULL,'The tool asks for a corrected call: Pay more than nothing.','Rejected',NULL,'081553b6e8a62a1c80eb0aad942a6049',NULL,1,1,1799076442875041,1799076444166534,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000006','task_01a2e14fefdcd08fe57ff4a768fb000000','d2c5223b9e42fe7d11e2786f278a42f0#1',6,0,'CALL','pay','EXTERNAL','SUCCEEDED','{"amount":5}','"Receipt"',NULL,NULL,NULL,NULL,'3a8ab90481d83c83e605fbfd04941089',NULL,1,1,1799076442886558,1799076444164933,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000007','task_01a2e14fefdcd08fe57ff4a768fb000000','6a209a81451ccb1b009bbb0eb5cf1d5f#1',8,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076444220354,1799076444220354,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000008','task_01a2e14fefdcd08fe57ff4a768fb000000','a52c2abad9a57d5220e44eb5f5b7e130#1',10,0,'CALL','model','READ','SUCCEEDED','{"conversation":"918565d7","turn":2}','{"parts":[{"tool_name":"ask_person","args":{"question":"First?"},"tool_call_id":"pyd_ai_072de7ac33d84b38ab81c9393bc0bc50","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":70,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":13,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:model:","model_id":null,"timestamp":"2027-01-04T15:27:24.330687Z","request_timestamp":"2027-01-04T15:27:24.330341Z","duration":"PT0.000654S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}',NULL,NULL,NULL,NULL,'200dbc1d28e89decc079f98f2f13d42a',NULL,1,1,1799076444329823,1799076444331238,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb000000000009','task_01a2e14fefdcd08fe57ff4a768fb000000','23e35059519ac7e31f4b263d860162dc#1',11,0,'NOTE','remember','READ','SUCCEEDED',NULL,'0',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076444332593,1799076444332593,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb00000000000a','task_01a2e14fefdcd08fe57ff4a768fb000000','8bdab77a27024c54d5e9f78cd6aa6589#1',13,0,'NOTE','remember','READ','SUCCEEDED',NULL,'1',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076444833032,1799076444833032,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb00000000000b','task_01a2e14fefdcd08fe57ff4a768fb000000','5e124aaa6a89a715102e1e4f59a5c036#1',15,0,'CALL','model','READ','SUCCEEDED','{"conversation":"918565d7","turn":3}','{"parts":[{"tool_name":"ask_person","args":{"question":"Second?"},"tool_call_id":"pyd_ai_568ef015d8024d0097644d443a652a4b","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":78,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":18,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"function:model:","model_id":null,"timestamp":"2027-01-04T15:27:24.957313Z","request_timestamp":"2027-01-04T15:27:24.948818Z","duration":"PT0.00869S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}',NULL,NULL,NULL,NULL,'8004c5cc4ffa9c7ef694b3dca1e14bbd',NULL,1,3,1799076444947831,1799076444957817,0,0,0,NULL,NULL,NULL);
INSERT INTO "consigne_entry" VALUES('call_01a2e14fefdcd08fe57ff4a768fb00000000000c','task_01a2e14fefdcd08fe57ff4a768fb000000','aa8e8786ad08195b34ddee1d5d0de014#1',16,0,'NOTE','remember','READ','SUCCEEDED',NULL,'1',NULL,NULL,NULL,NULL,NULL,NULL,0,0,1799076444966854,1799076444966854,0,0,0,NULL,NULL,NULL);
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
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000001','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076442076662,NULL,NULL,NULL,NULL,NULL,NULL,0,'QUEUED','admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000002','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076442106420,NULL,NULL,NULL,NULL,NULL,NULL,0,'RUNNING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000003','task_01a2e14fefdcd08fe57ff4a768fb000000','','USAGE_RECORDED',1799076442807599,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[70,0,0]');
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000004','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076442807599,'call_01a2e14fefdcd08fe57ff4a768fb000000000003',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000005','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076442909363,'call_01a2e14fefdcd08fe57ff4a768fb000000000005',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000006','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076442909363,'call_01a2e14fefdcd08fe57ff4a768fb000000000006',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000007','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076444165156,'call_01a2e14fefdcd08fe57ff4a768fb000000000006',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000008','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076444197467,'call_01a2e14fefdcd08fe57ff4a768fb000000000005',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000009','task_01a2e14fefdcd08fe57ff4a768fb000000','','USAGE_RECORDED',1799076444365106,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[83,0,0]');
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000a','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076444365106,'call_01a2e14fefdcd08fe57ff4a768fb000000000008',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000b','task_01a2e14fefdcd08fe57ff4a768fb000000','','WAIT_OPENED',1799076444429753,'wait_01a2e14fefdcd08fe57ff4a768fb000000bbc159d6731f5dff0e8440775fdbeaac',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000c','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444453603,NULL,NULL,NULL,NULL,NULL,NULL,0,'WAITING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000d','task_01a2e14fefdcd08fe57ff4a768fb000000','','AMENDED',1799076444484447,'amendment_01a2e14fefdcd08fe57ff4a768fb000000000002',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000e','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444484447,NULL,NULL,NULL,NULL,NULL,NULL,0,'QUEUED','admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb00000000000f','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444484447,NULL,NULL,NULL,NULL,NULL,NULL,0,'RUNNING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000010','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444783200,NULL,NULL,NULL,NULL,NULL,NULL,0,'WAITING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000011','task_01a2e14fefdcd08fe57ff4a768fb000000','','WAIT_CLOSED',1799076444805617,'wait_01a2e14fefdcd08fe57ff4a768fb000000bbc159d6731f5dff0e8440775fdbeaac',NULL,NULL,NULL,NULL,NULL,0,NULL,'admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000012','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444805617,NULL,NULL,NULL,NULL,NULL,NULL,0,'QUEUED','admin',NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000013','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076444805617,NULL,NULL,NULL,NULL,NULL,NULL,0,'RUNNING',NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000014','task_01a2e14fefdcd08fe57ff4a768fb000000','','USAGE_RECORDED',1799076444957990,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'[96,0,0]');
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000015','task_01a2e14fefdcd08fe57ff4a768fb000000','','CALL_RECORDED',1799076444957990,'call_01a2e14fefdcd08fe57ff4a768fb00000000000b',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000016','task_01a2e14fefdcd08fe57ff4a768fb000000','','WAIT_OPENED',1799076444968866,'wait_01a2e14fefdcd08fe57ff4a768fb0000007eb25ad68931d2158cfeee0d8ca13390',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "consigne_event" VALUES('event_01a2e14fefdcd08fe57ff4a768fb000000000017','task_01a2e14fefdcd08fe57ff4a768fb000000','','STATE_CHANGED',1799076445027694,NULL,NULL,NULL,NULL,NULL,NULL,0,'WAITING',NULL,NULL);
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
INSERT INTO "consigne_origin" VALUES('origin_01a2e14fefdcd08fe57ff4a768fb000000','task_01a2e14fefdcd08fe57ff4a768fb000000','The request',NULL,NULL,NULL,NULL,NULL,NULL,'the request');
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
INSERT INTO "consigne_phase" VALUES('phase_01a2e14fefdcd08fe57ff4a768fb000000c2f0a7576d9338aab08d130f6906f8e9','task_01a2e14fefdcd08fe57ff4a768fb000000','0c4b3967362d554cfc7b7c78e1a650d8#1',3,0,'[945,0,0]','[0,0,0]',NULL,1);
INSERT INTO "consigne_phase" VALUES('phase_01a2e14fefdcd08fe57ff4a768fb000000cb20022f03bd11413fafdf2a6440a08a','task_01a2e14fefdcd08fe57ff4a768fb000000','0c4b3967362d554cfc7b7c78e1a650d8#2',9,0,'[994,0,0]','[0,0,0]',NULL,1);
INSERT INTO "consigne_phase" VALUES('phase_01a2e14fefdcd08fe57ff4a768fb00000032e7db5c81fa47479d65a0eee8487df3','task_01a2e14fefdcd08fe57ff4a768fb000000','0c4b3967362d554cfc7b7c78e1a650d8#3',14,0,'[996,0,0]','[0,0,0]',NULL,1);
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
INSERT INTO "consigne_process" VALUES('process_01a2e14fefbd1a9b4807807e67c1','["clerk"]',1799076472052958,23);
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
INSERT INTO "consigne_task" VALUES('task_01a2e14fefdcd08fe57ff4a768fb000000','task_01a2e14fefdcd08fe57ff4a768fb000000',NULL,'','0664402040f5f601a2e14fefdcd08fe57ff4a768fb000000','admin','clerk','The request',NULL,NULL,'{"deliverable":null,"sources":null,"constraints":[],"approvals":[],"deliver_to":[]}',0,NULL,NULL,NULL,1799076442076662,'WAITING',1799076445027694,NULL,NULL,NULL,0,1,1,0,0,2,2,0,0,0,0,0,3,NULL,0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL);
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
INSERT INTO "consigne_tree" VALUES('tree_01a2e14fefdcd08fe57ff4a768fb',NULL,'[249,0,2868013]','[0,0,0]',21,23,1,0,0,NULL,0,NULL,NULL,NULL);
CREATE TABLE "consigne_wait" ("id" TEXT NOT NULL  PRIMARY KEY, "task_id" TEXT NOT NULL, "slot" TEXT NOT NULL, "turn" BIGINT, "superseded" INT NOT NULL, "kind" TEXT NOT NULL, "state" TEXT NOT NULL, "owner" TEXT NOT NULL, "path" TEXT NOT NULL, "task_title" TEXT NOT NULL, "reason" TEXT NOT NULL, "resumes_when" TEXT NOT NULL, "since" BIGINT NOT NULL, "until" BIGINT, "changed_at" BIGINT NOT NULL, "closed_at" BIGINT, "closed_by" TEXT, "wake" BIGINT, "holds" INT NOT NULL, "subject_id" TEXT, "name" TEXT, "question" TEXT, "addressee" TEXT, "answer_schema" TEXT, "approval" TEXT, "needed" TEXT, "answer" TEXT, "note" TEXT, "open_in" TEXT, "open_for" TEXT, "place" TEXT, "due_at" BIGINT, CONSTRAINT "consigne_wait_state" CHECK ((state = 'OPEN') = (open_in IS NOT NULL) AND (state = 'OPEN') = (closed_at IS NULL)));
INSERT INTO "consigne_wait" VALUES('wait_01a2e14fefdcd08fe57ff4a768fb000000bbc159d6731f5dff0e8440775fdbeaac','task_01a2e14fefdcd08fe57ff4a768fb000000','8fd809d5e42690c67780a5eccabbaa1d#1',12,0,'QUESTION','RESOLVED','admin','','The request','The agent asks: First?','admin answers.',1799076444429753,NULL,1799076444805617,1799076444805617,'admin',1,0,NULL,NULL,'{"text":"First?","choices":null}',NULL,NULL,NULL,NULL,'"Yes"',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "consigne_wait" VALUES('wait_01a2e14fefdcd08fe57ff4a768fb0000007eb25ad68931d2158cfeee0d8ca13390','task_01a2e14fefdcd08fe57ff4a768fb000000','2589b113e4a255b912aeccf99693ac6d#1',NULL,0,'QUESTION','OPEN','admin','','The request','The agent asks: Second?','admin answers.',1799076444968866,NULL,1799076444968866,NULL,NULL,NULL,0,NULL,NULL,'{"text":"Second?","choices":null}',NULL,NULL,NULL,NULL,NULL,NULL,'task_01a2e14fefdcd08fe57ff4a768fb000000',NULL,'066440206d17a201a2e14fefdcd08fe57ff4a768fb0000007eb25ad68931d2158cfeee0d8ca13390',NULL);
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
