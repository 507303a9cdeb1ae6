#!/bin/sh
# Builds the checked-out commit with Hugo, and publishes it at $PUBLISH_DIRECTORY/current.
# If any step fails, the published release does not change.
set -eu

cd "$PUBLISH_DIRECTORY"
mkdir -p releases
previous_release=$(readlink current || true)

# Keep the published release, and remove older releases and the output of failed builds.
for directory in releases/*; do
  [ "$directory" = "$previous_release" ] || rm -rf "$directory"
done

release=$(mktemp -d "releases/$HEADSYNC_SHA.XXXXXX")
hugo --source "$HEADSYNC_CHECKOUT" --destination "$PWD/$release" --noBuildLock

# The probe reads this file. The sequence lets it confirm a second build of the same commit.
echo "$HEADSYNC_SHA $HEADSYNC_SEQUENCE" >"$release/version.txt"
chmod -R a+rX "$release"

# rename(2) replaces the link atomically, so each request reads a complete release.
ln -sfn "$release" next
mv -T next current
