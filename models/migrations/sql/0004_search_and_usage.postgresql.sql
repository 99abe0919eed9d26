-- Generated from 0004_search_and_usage.py, whose digest is 4522d260691787a9.
CREATE INDEX consigne_label_tasks ON consigne_label (label, place);
CREATE INDEX consigne_usage_days ON consigne_usage (detail, day);
CREATE INDEX consigne_usage_owners ON consigne_usage (owner, detail, day) WHERE owner IS NOT NULL;
CREATE INDEX consigne_usage_labels ON consigne_usage (label, day) WHERE label IS NOT NULL;
