"""What it takes to read each field of the schema, and to make each mutation. Enter a new one here.

A line is a type and its fields. A field of an interface is listed under the interface, and connections are left out.
"""

from consigne.engine.auth.permissions import Permission

_FIELDS = {
    Permission.READ: """
        Query conversation conversations node task tasks waits agents transports viewer
        Subscription conversationChanged taskProgress taskEvents taskChanged taskRun tasksChanged waitsChanged
        Node id
        Task title agent version owner state labels priority createdAt finishedAt contract revision plan earlierPlans
        Task pause lastAttempt outcome stopReason root parent delegatedBy replaces replacedBy forkedFrom stopProof cycle
        Task origin failure workerOnline amendments waits nextResumeAt attempts calls unverifiedCalls delegations
        Task progress outputs events cursor unusedAnswers lateReplies workingSet budget actions
        Agent id name description inputSchema resumable amendable version online versions viewerCanStart
        AgentVersion version current online unfinishedTasks
        Contract deliverable sources constraints approvals deliverTo
        Destination transport to
        Plan id version steps author reason previous
        PlanStep key title state
        Pause requestedBy requestedAt effectiveAt
        Attempt id number state worker startedAt heartbeatAt leaseExpiresAt endedAt
        Outcome kind summary data files followUps
        WorkingSetFile name version role mediaType size sha256 task derivedFrom createdAt url deliveries
        Delivery file destination state nextTryAt call
        Call task tool isSend effect state tryNumber lacksOnlyResult superseded copied startedAt endedAt
        FollowUp request agent accepted task
        Delegation parent child delegate contribution createdAt
        StopProof kind by note at
        Limits tokens cost seconds
        Budget id scope limits recorded reserved remaining
        Amounts tokens cost seconds
        PageInfo hasNextPage hasPreviousPage startCursor endCursor
        Origin request context input channel conversationId messages files
        OriginMessage externalId author text sentAt
        Failure code message
        Amendment revision text files author createdAt appliedAt
        Output id task run done text
        LateReply author at
        Action kind allowed refusal
        UserError code message field blockers
        Wait kind state task taskTitle reason resumesWhen addressee since until closedAt closedBy viewerCanResolve
        QuestionWait question choices answerSchema answer complaint
        ColleagueWait delegation
        SignalWait signal payloadSchema
        ApprovalWait approval approved note proposedCall plan outcome delivery acceptsSameAs
        ProposedCall tool
        BudgetWait phase needed
        PredecessorWait predecessor
        TaskEvent cursor at task
        ProgressMessage text fraction attempt
        OutputChunk outputId run text done
        StateChanged state by note
        WaitOpened wait
        WaitClosed wait by
        CallRecorded call callState
        TaskDelegated delegation
        TaskAmended amendment
        PlanChanged plan note
        FileAdded file
        DeliveryChanged delivery deliveryState
        UsageRecorded usage
        Conversation id owner createdAt lastMessageAt cursor title turns
        Turn id position sentAt task text files waits
        ConversationUpdate cursor reset conversation turnId turn chunks progress
        Viewer subject role groups taskId
        TaskEventBatch events cursor live
        TaskChange taskId task matches
        TaskPayload task userErrors
        TaskRunPayload task finishedTask userErrors
        DeletePayload deletedId userErrors
        BulkPayload matched applied refusals nextCursor userErrors
        BulkRefusal code message count taskIds
        DeliveryPayload delivery userErrors
        BudgetPayload budget userErrors
        GoalPayload goal userErrors
        TokenPayload id token expiresAt userErrors
    """,
    Permission.READ_CALLS: """
        Call arguments proposedArguments result resultSchema error verification
        Verification verdict by note at
        ProposedCall arguments
        ApprovalWait argumentsSchema changedArguments unreachedCalls sameAs
        VerificationWait call finding heldCall
        SignalWait payload
        Delivery receipt error
        Attempt error
        LateReply content
        Query goal goals restoreHold
        Task goal
        Goal objective agent owner state stateReason revision input contract labels cron timezone everySeconds maxCycles
        Goal limits nextCycleAt budget createdAt cycles
        RestoreHold detectedAt evidence heldTasks pausedGoals
    """,
    Permission.READ_USAGE: """
        Query usage
        UsageReport total groups hasMore
        UsageGroup day agent model owner label tokens estimatedTokens cost seconds failures
    """,
    Permission.READ_INTERNALS: """
        Failure traceback
        Call prompt
        PromptMessage role text tool
    """,
}

FIELDS = {
    (line.split()[0], field): permission
    for permission, lines in _FIELDS.items()
    for line in lines.strip().splitlines()
    for field in line.split()[1:]
}

_MUTATIONS = {
    Permission.START: "taskCreate messageSend followUpAccept",
    Permission.STEER: "taskAmend taskPause taskResume taskCancel tasksApply",
    Permission.MANAGE: "taskReplace taskConfirmStop taskRetry taskFork taskUpgrade taskDelete planEdit fileDeliver",
    Permission.SIGNAL: "taskSignal",
    Permission.ANSWER: "questionAnswer",
    Permission.CLOSE_ADDRESSED: "approvalDecide",
    Permission.REVIEW_RESERVED: "callVerify",
    Permission.SET_LIMITS: "budgetSet",
    Permission.USE_GOALS: "goalCreate goalUpdate goalRun goalPause goalResume goalClose",
    Permission.MINT: "tokenCreate tokenRevoke",
}
"""For the owner's own question, and for an approval and a verdict that the agent reserves for its reviewers."""

MUTATIONS = {name: permission for permission, names in _MUTATIONS.items() for name in names.split()}
