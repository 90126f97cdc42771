# skerry apply -f examples/logbook/compose --wait
# One service writes a log, and the other serves it at http://NODE:8080/.
name: logbook
services:
  keeper:
    image: busybox:1.37
    command: [sh, -c, 'trap exit TERM; while :; do echo "$$(date) $$ENTRY" >> /book/log.txt; sleep 60 & wait; done']
    environment:
      ENTRY: all is well
    volumes:
      - pages:/book
  web:
    image: busybox:1.37
    command: [sh, -c, 'trap exit TERM; httpd -f -p 80 -h /book -c /etc/httpd.conf & wait']
    ports:
      - 8080:80
    volumes:
      - pages:/book:ro
      - ./httpd.conf:/etc/httpd.conf:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1/log.txt"]
      interval: 2s
    mem_limit: 32m
volumes:
  pages:
