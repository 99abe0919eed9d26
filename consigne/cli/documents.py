"""The GraphQL documents that the terminal sends."""

_REFUSAL = "userErrors { code message }"

_WAIT = """
fragment wait on Wait {
  id kind state reason resumesWhen viewerCanResolve
  ... on QuestionWait { question choices answerSchema }
  ... on VerificationWait { finding heldCall { tool arguments } call { id tool arguments error resultSchema } }
  ... on ApprovalWait {
    proposedCall { tool arguments }
    plan { steps { title } }
    outcome { summary data files { name size } }
    delivery { file { name } destination { transport to } }
    approval acceptsSameAs unreachedCalls { id tool arguments state }
  }
}"""

EVENTS = (
    """
subscription ($id: ID!, $after: String) {
  taskEvents(taskId: $id, after: $after) {
    cursor live
    events {
      __typename
      ... on ProgressMessage { task { id agent { name } } text fraction }
      ... on OutputChunk { outputId run text done }
      ... on StateChanged { task { id } state }
      ... on WaitOpened { wait { ...wait } }
      ... on WaitClosed { wait { id } }
      ... on TaskDelegated { delegation { delegate { name } contribution } }
      ... on TaskAmended { amendment { text } }
      ... on DeliveryChanged { delivery { state error file { name } destination { transport to } } }
      ... on PlanChanged { plan { id steps { title } } }
    }
  }
}"""
    + _WAIT
)

TASK = """
query ($id: ID!) {
  task(id: $id) {
    id title state createdAt finishedAt
    agent { name online }
    waits { id kind reason resumesWhen }
    failure { code message }
    unverifiedCalls { id tool arguments }
    replacedBy { id }
    outcome {
      kind summary data
      followUps { id request agent { name } }
      files {
        id name mediaType size sha256 url
        deliveries { state error nextTryAt destination { transport to } }
      }
    }
  }
}"""

AGENTS = "{ agents { name online } }"

TASKS = """
query ($filter: TaskFilter, $first: Int!, $after: String) {
  tasks(filter: $filter, first: $first, after: $after) {
    nodes { id title state createdAt finishedAt agent { name } waits { id kind reason } }
    pageInfo { hasNextPage endCursor }
  }
}"""

CREATE = f"mutation ($input: TaskCreateInput!) {{ taskCreate(input: $input) {{ task {{ id }} {_REFUSAL} }} }}"

ANSWER = f"mutation ($id: ID!, $answer: JSON!) {{ questionAnswer(waitId: $id, answer: $answer) {{ {_REFUSAL} }} }}"

DECIDE = f"""
mutation ($id: ID!, $approve: Boolean!, $note: String, $sameAs: ID) {{
  approvalDecide(waitId: $id, approve: $approve, note: $note, sameAs: $sameAs) {{ {_REFUSAL} }}
}}"""

VERIFY = f"""
mutation ($id: ID!, $verdict: Verdict!, $result: JSON, $heldCall: HeldCallInput) {{
  callVerify(callId: $id, verdict: $verdict, result: $result, heldCall: $heldCall) {{ {_REFUSAL} }}
}}"""
