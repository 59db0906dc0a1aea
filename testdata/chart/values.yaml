image: images.test/busybox:1
page: one
migration: "true"
banner: true
