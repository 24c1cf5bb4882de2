#!/usr/bin/env bash
# Prints a title as a URL slug.
slug=$(tr ' ' '-' <<<"$1")
echo "$slug"
