<?xml version="1.0" encoding="UTF-8"?>
<!-- One document per image, with kind=image or kind=removed, and a few that hold the recipe and the vocabulary. -->
<schema name="visword" version="1.7">
  <uniqueKey>id</uniqueKey>

  <!-- A score is the sum of boost × term frequency: an exact dot product, the same on every shard. -->
  <similarity class="solr.RawTFSimilarityFactory"/>

  <fieldType name="string" class="solr.StrField" docValues="true"/>
  <fieldType name="key" class="solr.StrField" docValues="false" stored="false"/>
  <fieldType name="note" class="solr.StrField" docValues="false" indexed="false"/>
  <fieldType name="long" class="solr.LongPointField" docValues="true"/>
  <fieldType name="double" class="solr.DoublePointField" docValues="true"/>
  <fieldType name="date" class="solr.DatePointField" docValues="true"/>
  <!-- Doc values, so that reading one blob does not decompress the others. An atomic update keeps them
       only with useDocValuesAsStored. -->
  <fieldType name="blob" class="solr.BinaryField" indexed="false" stored="false" docValues="true" useDocValuesAsStored="true"/>
  <fieldType name="words" class="solr.TextField" omitNorms="true" omitPositions="true" omitTermFreqAndPositions="false">
    <analyzer>
      <tokenizer name="whitespace"/>
      <filter name="delimitedTermFrequency"/>
    </analyzer>
  </fieldType>
  <fieldType name="text" class="solr.TextField" omitNorms="true" positionIncrementGap="10">
    <analyzer>
      <tokenizer name="pattern" pattern="[^\p{L}\p{M}\p{N}]+"/>
      <filter name="lowercase"/>
      <filter name="asciiFolding"/>
      <filter name="englishMinimalStem"/>
    </analyzer>
  </fieldType>

  <field name="id" type="string" required="true"/>
  <field name="_version_" type="long" indexed="false" stored="false"/>
  <field name="kind" type="key" multiValued="true"/>

  <!-- What people read, search and facet. -->
  <field name="path" type="string" docValues="false"/>
  <field name="label" type="string" multiValued="true"/>
  <field name="suggested" type="string" multiValued="true"/>
  <field name="group" type="string"/>
  <dynamicField name="field_*" type="string"/>
  <dynamicField name="number_*" type="double" stored="false" useDocValuesAsStored="false"/>
  <dynamicField name="date_*" type="date" stored="false" useDocValuesAsStored="false"/>
  <field name="text" type="text" stored="false" multiValued="true"/>
  <!-- "name=value" in lower case, for filters; and the names of the fields that the image has. -->
  <field name="pairs" type="key" multiValued="true"/>
  <field name="has" type="key" multiValued="true"/>
  <!-- A digest of each suggested label, followed by its probability. -->
  <field name="probabilities" type="key" multiValued="true"/>
  <!-- The path, also of a removed image, for lookups, prefixes and sorting. -->
  <field name="location" type="string" stored="false" useDocValuesAsStored="false"/>

  <!-- Visual words, written as word|frequency. They are stored for atomic updates and the /similar handler. -->
  <field name="words" type="words"/>
  <field name="patch_words" type="words"/>
  <field name="copy_words" type="words" omitTermFreqAndPositions="true"/>

  <!-- The record and its provenance as JSON, from which all other metadata fields are derived. -->
  <field name="record" type="note"/>
  <field name="provenance" type="blob"/>
  <!-- For ingestion jobs: the id of the image's file, and in the file's anchor its content digest and status. -->
  <field name="file" type="key"/>
  <field name="digest" type="key"/>
  <field name="stamps" type="blob"/>
  <!-- The groups that its header or a manifest gives it, also where another value overrides them. -->
  <field name="subjects" type="key" multiValued="true"/>
  <!-- "id action" of the changes in its history, and of those that can be reverted. -->
  <field name="changes" type="key" multiValued="true"/>
  <field name="revertible" type="key" multiValued="true"/>

  <field name="signature" type="blob"/>
  <field name="features" type="blob"/>
  <field name="icon" type="blob"/>
  <field name="thumbnail" type="blob"/>
  <field name="arrays" type="blob"/>
</schema>
