check: server
	./server

# As if it had been built elsewhere, for `annotate --base-dirs`.
server: src/main.c
	gcc -O1 -g -fno-omit-frame-pointer -fdebug-prefix-map=$(CURDIR)=/build/app -o $@ $<
