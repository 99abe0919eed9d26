-- Generated from 0006_error_texts.py, whose digest is 8009b1580a96d0b2.
SELECT 1;
