all: first second
	@cat $^
	@rm $^
	+@$(MAKE) --no-print-directory -f $(firstword $(MAKEFILE_LIST)) failing

first second:
	@./app echo $@ $(shell ./app echo unused) >$@

failing:
	-@./app raise 15
	@./app exit 3
